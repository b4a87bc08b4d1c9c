import { dirname } from 'node:path';
import { removeDrafts } from './drafts.ts';
import { type ClusterOfBackup, looksLikeBackup } from './format.ts';
import { requireMount } from './mount.observe.ts';
import { isSurelyOf, mayBeOf, peekIndex } from './same-cluster.observe.ts';
import { writeBackup } from './write.apply.ts';
import { type EtcdStatus, askStatus, openSnapshot } from '../etcd/maintenance.observe.ts';
import { listKnownMembers } from '../etcd/members.ts';
import type { Config } from '../config/config.ts';
import { requireArgument } from '../config/options.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { readUnfinished } from '../engine/journal.ts';
import { withLock } from '../engine/lock.ts';
import { requireRoot } from '../engine/session.ts';
import { observeBackup } from './backup.observe.ts';
import { requireOwnData } from '../etcd/cluster-identity.observe.ts';
import { ownEtcd } from '../etcd/client.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { type Context, type Result, type Run, recordChanges, runCommand } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { formatSize } from '../support/text.ts';
import { TimedOut, withDeadline } from '../support/waiting.ts';
import { requireOutputFile } from '../engine/output-file.ts';

export interface BackupResult extends Result, ClusterOfBackup {
  file: string;
  /** In a dry run, about how many. */
  bytes: number;
  /** Those that it holds besides the snapshot. */
  files: string[];
  /** False if there are `doubts`. Such a backup is written all the same, and replaces none. */
  sound: boolean;
  doubts: string[];
}

type Taken = Omit<BackupResult, keyof Result>;

/** Writes all that `restore` needs to make this control plane again, with the cluster's data as it is now. */
export function backup(config: Config, context: Context): Promise<BackupResult> {
  const { file: given, dryRun = false } = config.documents.NodebootConfiguration?.backup ?? {};
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    const file = requireArgument(given, 'file', 'backup /var/backups/cluster.tar');
    requireRoot(run);
    const work = (): Promise<Taken> => takeBackup(run, config, file, dryRun);
    // With the lock, no run is half way through the files.
    const taken = await (dryRun ? work() : withLock(run.host, run, work));
    recordChanges(run, [{ action: 'write', target: file }]);
    return taken;
  });
}

/** The caller holds the host's lock, unless this is a dry run. */
export async function takeBackup(run: Run, config: Config, file: string, dryRun = false): Promise<Taken> {
  const { target } = run.host;
  await requireMount(target, dirname(file));
  await requireOutputFile(run, file, 'backup', looksLikeBackup);
  await requireOwnData(run);
  const observed = await observeBackup(run, config, () =>
    askEtcd(run, async (signal) => listKnownMembers(await ownEtcd(run), signal)),
  );
  const status =
    observed.index.record.cluster.etcd.local &&
    (await askEtcd(run, async (signal) => askStatus(await ownEtcd(run), signal)));
  if (!status)
    run.reporter.warn('The cluster has an external etcd, whose data is not in the backup. Back that up where it runs.');
  const doubts = await findDoubts(run, status);
  const contents = { ...observed, index: { ...observed.index, doubts } };
  await requireReplaceable(run, file, contents.index, doubts);
  for (const doubt of doubts) run.reporter.warn(`The backup is doubtful. ${doubt}.`);
  if (!dryRun) await removeDrafts(target, file, contents.index);

  const needed = contents.files.reduce((sum, { content }) => sum + content.length + 1024, status?.dbBytes ?? 0);
  const free = await target.freeBytes(dirname(file));
  if (free < needed) {
    const message = `The backup needs ${formatSize(needed)} in ${dirname(file)}, and ${formatSize(free)} are free`;
    throw new NodebootError('FILE_ERROR', message, 'Free some space there, or name another folder.');
  }
  const { clusterId, caPins } = contents.index;
  const files = contents.files.map(({ path }) => path);
  const taken = { file, bytes: needed, files, clusterId, caPins, sound: doubts.length === 0, doubts };
  if (dryRun) return taken;
  if (status) run.reporter.step(`Taking a snapshot of etcd (${formatSize(status.dbBytes)})`);
  await run
    .timed('backup', async () =>
      writeBackup(target, file, contents, status && (await openSnapshot(await ownEtcd(run), run.signal))),
    )
    .catch((error: Error) => Promise.reject(error instanceof TimedOut ? tooSlow() : error));
  return { ...taken, bytes: (await target.stat(file))?.size ?? needed };
}

async function findDoubts({ host }: Run, status: EtcdStatus | undefined): Promise<string[]> {
  const isUnfinished = await readUnfinished(host.target, RESOURCE_KINDS);
  // etcd lists the lack of a leader among its alarms.
  const alarms = status?.alarms.filter((alarm) => !alarm.includes('no leader')) ?? [];
  return [
    ...(isUnfinished ? ["A run on this node is unfinished, so the backup's files may be a mix of old and new"] : []),
    ...(status?.hasLeader === false
      ? ["This member of etcd has no leader, so its data may be behind the others'"]
      : []),
    ...alarms.map((alarm) => `etcd has an alarm: ${alarm.trim()}`),
  ];
}

async function requireReplaceable({ host }: Run, file: string, own: ClusterOfBackup, doubts: string[]): Promise<void> {
  if (!(await host.target.stat(file))?.size) return;
  const refuse = (why: string): Error =>
    new NodebootError('FILE_ERROR', `${file} is not replaced: ${why}`, 'Name a file that does not exist yet.');
  const index = await peekIndex(host.target, file);
  if (!index) throw refuse('it is damaged or from a newer nodeboot, and may be the last backup of another cluster');
  if (!mayBeOf(own, index)) throw refuse(`it is a backup of another cluster, from ${index.createdAt}`);
  if (doubts.length > 0) throw refuse(`the new backup would be doubtful. ${doubts.join('. ')}`);
  if (!(await isSurelyOf(host, own, file, index)))
    throw refuse(`it is a backup from ${index.createdAt}, and nothing shows that it is of this cluster`);
}

const tooSlow = (): Error =>
  new NodebootError(
    'ETCD_UNAVAILABLE',
    'At the deadline, the snapshot of etcd was not finished',
    'Allow more time with --timeout.',
  );

const ANSWERS_WITHIN_MS = 15_000;

function askEtcd<T>(run: Run, question: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withDeadline(run.signal, ANSWERS_WITHIN_MS, question).catch((error: unknown) => {
    if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
    const why = error instanceof TimedOut ? 'It does not answer' : error.message;
    throw new NodebootError(
      'ETCD_UNAVAILABLE',
      `This host's etcd gives no snapshot. ${why}`,
      "'nodeboot status' says why.",
    );
  });
}
