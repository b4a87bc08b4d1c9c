import type { Config } from '../../config/config.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { closeJournal, readJournal, sweepClosedJournal } from '../../plan/journal.ts';
import { withLock } from '../../plan/lock.ts';
import { NodebootError } from '../../support/errors.ts';
import { timedOut } from '../../support/waiting.ts';
import { requireRoot } from '../change-host.ts';
import { type Context, type Result, type Run, recordChanges, runWorkflow } from '../run.ts';
import { dataSteps, memberSteps } from './etcd.ts';
import { fileSteps } from './files.ts';
import { findLeftovers } from './leftovers.ts';
import { mountSteps } from './mounts.ts';
import { sandboxSteps } from './sandboxes.ts';
import { serviceSteps } from './service.ts';
import type { ResetSpec, Step } from './step.ts';

export interface ResetOptions {
  /** Asked unless the config says `force` or `dryRun`. */
  confirm?: (question: string) => Promise<boolean>;
  /** An administrator's, for finding etcd's other members when this node's is down. */
  kubeconfig?: string;
}

export interface ResetResult extends Result {
  /** What a reset does not remove, each with the way to remove it. */
  left: string[];
}

/** Takes this host out of its cluster. It cannot be undone; a reset that stops part-way is finished by another. */
export async function reset(
  config: Config,
  context: Context,
  { confirm, kubeconfig }: ResetOptions = {},
): Promise<ResetResult> {
  const spec = { ...config.documents.ResetConfiguration, kubeconfig };
  const { dryRun, timeoutMs } = runSpecOf(config);
  if (!dryRun) requireRoot(context);
  if (
    !dryRun &&
    !spec.force &&
    !(await confirm?.("Stop this node's pods, and remove its credentials and the kubelet's data?"))
  ) {
    throw new NodebootError(
      'USAGE',
      'The reset was not confirmed, and nothing was changed',
      'Answer "y", or pass --force.',
    );
  }
  return runWorkflow(context, timeoutMs, async (run) => {
    const left = await findLeftovers(run, spec);
    if (dryRun) await runSteps(run, spec, ({ action }) => Promise.resolve(action !== 'verify'));
    else
      await withLock(run.host, run, () =>
        abandonJournal(run).then(() => runSteps(run, spec, (step) => step.perform())),
      );
    return { left };
  });
}

// Each stage is planned when the one before is done: stopping the pods takes most of their mounts away.
async function runSteps(run: Run, spec: ResetSpec, perform: (step: Step) => Promise<unknown>): Promise<void> {
  const [leavesEtcd, cleansUp] = (['remove-etcd-member', 'cleanup-node'] as const).map(
    (phase) => !spec.skipPhases?.includes(phase),
  );
  const service = await serviceSteps(run);
  const cleanup = [
    () => Promise.resolve(service.before),
    sandboxSteps,
    mountSteps,
    ...(leavesEtcd ? [dataSteps] : []),
    fileSteps,
    () => Promise.resolve(service.after),
  ];
  for (const stage of [...(leavesEtcd ? [memberSteps] : []), ...(cleansUp ? cleanup : [])]) {
    for (const step of await stage(run, spec)) {
      if (!timedOut(run.signal)) run.signal.throwIfAborted();
      run.reporter.debug(`${step.action} ${step.target}`);
      if ((await perform(step)) !== false) recordChanges(run, [step]);
    }
  }
}

/** An interrupted run's backups hold old credentials, which must go too. */
async function abandonJournal({ host: { target } }: Run): Promise<void> {
  try {
    await sweepClosedJournal(target);
    if (await readJournal(target)) await closeJournal(target);
  } catch (error) {
    if (!(error instanceof NodebootError && error.code === 'STATE_UNREADABLE')) throw error;
  }
}
