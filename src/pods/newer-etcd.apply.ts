// An etcd of a newer minor version converts its data as soon as it has a leader, and the older one then refuses that.
import { backupPathOf } from '../engine/journal.ts';
import type { JournalEntry, Step, Undo } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { ownEtcd } from '../etcd/client.ts';
import { requireLeader } from '../etcd/maintenance.observe.ts';
import { etcdMinorOf } from '../manifests/etcd-version.ts';
import { tagOfPod } from '../manifests/read-pod.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { readPod } from '../state/pods.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { WRITTEN_FOLDER } from '../support/paths.ts';
import { silentReporter } from '../support/reporter.ts';
import { retry } from '../support/waiting.ts';
import { type PodTarget, comesUp } from './await-pod.observe.ts';

/** The tag in etcd's manifest, if it is of a newer minor version than the one that the run found. */
async function newerTag({ host }: Run, entry: JournalEntry | undefined): Promise<string | undefined> {
  const tag = tagOfPod(await readPod(host.target, 'etcd'));
  return etcdMinorOf(tag) > etcdMinorOf(entry?.tag as string | undefined) ? tag : undefined;
}

const awaitLeader = (run: Run): Promise<unknown> =>
  retry({ ...run, reporter: silentReporter }, async () => requireLeader(await ownEtcd(run), run.signal), 100);

/** Waits until a newer etcd serves, and notes that in the journal. */
export async function proveNewerEtcd(step: Step): Promise<void> {
  const entry = step.entry('static-pod', 'etcd');
  if (!entry || !(await newerTag(step, entry))) return;
  await awaitLeader(step).catch((error: unknown) => {
    if (!(error instanceof NodebootError) || error.exitCode !== 4) throw error;
    const hint = 'Its log is in /var/log/pods/kube-system_etcd-*.';
    throw new NodebootError('CONTROL_PLANE_FAILED', `At the deadline, etcd did not serve. ${error.message}`, hint);
  });
  await step.record({ ...entry, hasServed: true });
}

/** What becomes of a newer etcd in an undo, if it has served or now does. */
export async function keepNewerEtcd(
  entry: JournalEntry,
  run: Run,
  target: PodTarget,
  journalId: string,
): Promise<Undo | undefined> {
  const tag = await newerTag(run, entry);
  if (!tag || !(entry.hasServed ?? (await comesUp(run, target, entry.since as number, awaitLeader)))) return undefined;
  return {
    async leave() {
      for (const path of [manifestPath('etcd'), WRITTEN_FOLDER + manifestPath('etcd')])
        await run.host.target.remove(backupPathOf(journalId, path));
    },
    verify: () => Promise.reject(new Error(`etcd stays on ${tag} with its data, which the older one could not read.`)),
  };
}
