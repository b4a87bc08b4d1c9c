// One node's update, from the coordinator's side. Each step is a label, so any process can resume from there.
import { whileLocked } from '../../etcd/disruption-lock.ts';
import { find } from '../../kube/api.ts';
import { type Node, nodePath, isControlPlane } from '../../kube/objects.ts';
import { formatSpan } from '../../support/duration.ts';
import { hasCode } from '../../support/errors.ts';
import { SLACK_MS } from '../api-retry.ts';
import { CORDON_LABEL, type NodeUpdate, type Report, reportOf, updateOf } from '../node-labels.ts';
import { DELETED } from '../progress.ts';
import type { Failure } from '../record.ts';
import { rebootHolder } from '../task.ts';
import type { Coordinator } from './context.ts';
import { drainIfNeeded } from './drain.ts';
import { label, release } from './node.apply.ts';
import { writeNode } from './write.apply.ts';

/** `waiting` if the update was cancelled. */
type Outcome =
  { state: 'done' | 'current' | 'behind' | 'waiting'; detail?: string } | { state: 'failed'; failure: Failure };

// After a restart of its API server, a daemon's watch may take 15 s to return.
const ANSWER_MS = 45_000;

interface UpdateOptions {
  /** The rollout cannot go on without this node, so it has the whole timeout to answer. */
  isRequired: boolean;
  /** The update ends once the node has made its checks. */
  onlyChecks: boolean;
}

export async function updateNode(run: Coordinator, name: string, options: UpdateOptions): Promise<Outcome> {
  const update = updateOf(run.nodes.get(name));
  const step = update?.id === run.rollout.id ? update.step : undefined;
  const isApplying = step === 'apply';
  try {
    const outcome = isApplying ? undefined : await prepareAndDrain(run, name, step === 'prepare', options);
    if (outcome) return await finish(run, name, outcome);
    return await withRebootLock(run, name, isApplying, async () => {
      if (!isApplying) await askTo(run, name, 'apply');
      run.show(name, 'applying');
      return awaitChange(run, name);
    });
  } catch (error) {
    if (error === run.stopping.reason && !run.signal.aborted) return finish(run, name, { state: 'waiting' });
    if (isApplying || !(hasCode(error, 'DRAIN_BLOCKED') || hasCode(error, 'CONTROL_PLANE_BUSY'))) throw error;
    const { code, message, hint } = error;
    return finish(run, name, { state: 'failed', failure: { nodeName: name, code, message, hint } });
  }
}

/** A control plane that reboots cannot renew the disruption lock, so the coordinator holds it too until the node is back. */
function withRebootLock<T>(run: Coordinator, name: string, isRepair: boolean, work: () => Promise<T>): Promise<T> {
  const node = run.nodes.get(name);
  if (!run.rollout.task?.reboot || !node || !isControlPlane(node)) return work();
  return whileLocked(run, { isRepair, kubeconfig: run.kubeconfig, holder: rebootHolder(name) }, work);
}

/** Gives an outcome only if the node is not to apply the change. */
async function prepareAndDrain(
  run: Coordinator,
  name: string,
  hasBegun: boolean,
  { isRequired, onlyChecks }: UpdateOptions,
): Promise<Outcome | undefined> {
  const { timeoutMs } = run.rollout.pace;
  run.stopping.throwIfAborted();
  if (!hasBegun) await askTo(run, name, 'prepare');
  run.show(name, 'preparing');
  const answerMs = isRequired ? timeoutMs : ANSWER_MS;
  const hasAnswered = await awaitReport(run, name, ['preparing', 'prepared', 'current'], answerMs, run.stopping);
  const report =
    hasAnswered && (await awaitReport(run, name, ['prepared', 'current'], timeoutMs + SLACK_MS, run.stopping));
  if (!report) return { state: 'behind', detail: run.nodes.get(name) ? 'its daemon does not answer' : DELETED };
  if (report.error) return failed(name, report.error, 'Nothing was changed there.');
  if (report.state === 'current') return { state: 'current' };
  if (onlyChecks) return { state: 'waiting' };
  await drainIfNeeded(run, name, report);
}

async function awaitChange(run: Coordinator, name: string): Promise<Outcome> {
  const waitMs = run.rollout.pace.timeoutMs + SLACK_MS;
  const report = await awaitReport(run, name, ['done'], waitMs, run.signal);
  if (!run.nodes.get(name)) return { state: 'behind', detail: DELETED };
  if (report && !report.error) return finish(run, name, { state: 'done', detail: report.note });
  // The change may have killed a silent node, so no other node gets it.
  const error = report?.error ?? {
    code: 'NODE_SILENT',
    message: `It has said nothing for ${formatSpan(waitMs)} since it was told to ${run.rollout.task?.reboot ? 'reboot' : 'apply the change'}`,
    hint: "Run 'nodeboot status' there.",
  };
  const isInDoubt = !report || ['UNDO_FAILED', 'CHANGES_KEPT'].includes(error.code);
  const advice =
    isInDoubt && isCordoned(run, name) ? `It stays cordoned until you run 'kubectl uncordon ${name}'.` : '';
  return finish(run, name, failed(name, error, advice), isInDoubt);
}

const failed = (nodeName: string, { code, message, hint }: Failure, advice = ''): Outcome => ({
  state: 'failed',
  failure: { nodeName, code, message: `${nodeName}: ${message}`, hint: `${hint} ${advice}`.trim() },
});

/** A report of one of these states, or of a failure. */
async function awaitReport(
  { nodes, call, rollout }: Coordinator,
  name: string,
  states: Report['state'][],
  ms: number,
  signal: AbortSignal,
): Promise<Report | undefined> {
  const reportIn = (node: Node | undefined): Report | undefined =>
    [reportOf(node, rollout.id)].find((report) => report && (report.error ?? states.includes(report.state)));
  // The watch may be the one that has been silent.
  if (!(await nodes.until(name, (node) => !node || !!reportIn(node), ms, signal)))
    nodes.set(name, await call((api, within) => find<Node>(api, nodePath(name), within)));
  return reportIn(nodes.get(name));
}

async function askTo(run: Coordinator, name: string, step: NodeUpdate['step']): Promise<void> {
  await run.confirmLease();
  run.stopping.throwIfAborted();
  const { id, phase, isHandedOver } = run.rollout;
  await writeNode(run, 'label', name, label({ id, step, isBehind: phase === 'done' || isHandedOver }));
}

const isCordoned = ({ nodes, rollout }: Coordinator, name: string): boolean =>
  nodes.get(name)?.metadata.labels?.[CORDON_LABEL] === rollout.id;

async function finish(run: Coordinator, name: string, outcome: Outcome, staysCordoned = false): Promise<Outcome> {
  const { id, phase } = run.rollout;
  // Before any call, during which another node could be told to apply the change.
  if (outcome.state === 'failed') run.stop(outcome.failure);
  const isSilent = outcome.state === 'behind';
  const update = isSilent && phase === 'done' ? { id, isBehind: true } : undefined;
  const uncordons = isCordoned(run, name) && !staysCordoned;
  await writeNode(run, 'release', name, release({ update, uncordons, forgetsDaemon: isSilent }));
  return outcome;
}
