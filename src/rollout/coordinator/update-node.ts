// One node's turn, as the process that gives it sees it. Each step is a label, so any process can go on from there.
import { allowStatus, find } from '../../kube/api.ts';
import { type Node, nodePath } from '../../kube/objects.ts';
import * as marks from '../node-labels.ts';
import type { Failure } from '../record.ts';
import type { Fields } from '../../support/data.ts';
import { formatSpan } from '../../support/duration.ts';
import { hasCode } from '../../support/errors.ts';
import { SLACK_MS } from '../api-retry.ts';
import type { Coordination } from './context.ts';
import { drainIfNeeded } from './drain.ts';

/** `waiting` if the turn was taken back. */
export type Outcome = { state: 'done' | 'behind' | 'waiting'; detail?: string } | { state: 'failed'; failure: Failure };

// After a restart of its API server, a daemon's watch may take 15 s to return.
const ANSWER_MS = 45_000;

interface TurnOptions {
  /** It has all of the timeout to answer. */
  isNeeded: boolean;
  /** The turn ends once the node has made its checks. */
  onlyChecks: boolean;
}

export async function giveTurn(run: Coordination, name: string, options: TurnOptions): Promise<Outcome> {
  const turn = marks.updateOf(run.nodes.get(name));
  const step = turn?.id === run.rollout.id ? turn.step : undefined;
  if (step !== 'apply') {
    const outcome = await makeReady(run, name, step === 'prepare', options).catch((error: unknown): Outcome => {
      if (error === run.stopping.reason && !run.signal.aborted) return { state: 'waiting' };
      if (!hasCode(error, 'DRAIN_BLOCKED')) throw error;
      return {
        state: 'failed',
        failure: { nodeName: name, code: error.code, message: error.message, hint: error.hint },
      };
    });
    if (outcome) return release(run, name, outcome);
  }
  run.show(name, 'applying');
  return awaitChange(run, name);
}

/** Has the node prepare, drains it and tells it to apply. Gives an outcome if it does not come to that. */
async function makeReady(
  run: Coordination,
  name: string,
  hasBegun: boolean,
  { isNeeded, onlyChecks }: TurnOptions,
): Promise<Outcome | undefined> {
  const { timeoutMs } = run.rollout.pace;
  run.stopping.throwIfAborted();
  if (!hasBegun) await mark(run, name, 'prepare');
  run.show(name, 'preparing');
  const hasAnswered = await awaitReport(
    run,
    name,
    ['preparing', 'prepared'],
    isNeeded ? timeoutMs : ANSWER_MS,
    run.stopping,
  );
  const report = hasAnswered && (await awaitReport(run, name, ['prepared'], timeoutMs + SLACK_MS, run.stopping));
  if (!report)
    return { state: 'behind', detail: run.nodes.get(name) ? 'its daemon does not answer' : 'it was deleted' };
  if (report.error) return failed(name, report.error, 'Nothing was changed there.');
  if (onlyChecks) return { state: 'waiting' };
  await drainIfNeeded(run, name, report);
  await mark(run, name, 'apply');
}

async function awaitChange(run: Coordination, name: string): Promise<Outcome> {
  const waitMs = run.rollout.pace.timeoutMs + SLACK_MS;
  const report = await awaitReport(run, name, ['done'], waitMs, run.signal);
  if (!run.nodes.get(name)) return { state: 'behind', detail: 'it was deleted' };
  if (report && !report.error) return release(run, name, { state: 'done', detail: report.note });
  // Whether it died of the change cannot be told, so no other node gets it.
  const error = report?.error ?? {
    code: 'NODE_SILENT',
    message: `It has said nothing for ${formatSpan(waitMs)} since it was told to apply the change`,
    hint: "Run 'nodeboot status' there.",
  };
  const isInDoubt = !report || ['UNDO_FAILED', 'CHANGES_KEPT'].includes(error.code);
  const advice =
    isInDoubt && isCordoned(run, name) ? `It stays cordoned until you run 'kubectl uncordon ${name}'.` : '';
  return release(run, name, failed(name, error, advice), isInDoubt);
}

const failed = (nodeName: string, { code, message, hint }: Failure, advice = ''): Outcome => ({
  state: 'failed',
  failure: { nodeName, code, message: `${nodeName}: ${message}`, hint: `${hint} ${advice}`.trim() },
});

/** A report of one of these states, or of a failure. */
async function awaitReport(
  { nodes, call, rollout }: Coordination,
  name: string,
  states: marks.Report['state'][],
  ms: number,
  signal: AbortSignal,
): Promise<marks.Report | undefined> {
  const reportIn = (node: Node | undefined): marks.Report | undefined =>
    [marks.reportOf(node, rollout.id)].find((report) => report && (report.error ?? states.includes(report.state)));
  // The watch may be the one that has been silent.
  if (!(await nodes.until(name, (node) => !node || !!reportIn(node), ms, signal)))
    nodes.see(name, await call((api, within) => find<Node>(api, nodePath(name), within)));
  return reportIn(nodes.get(name));
}

async function mark(run: Coordination, name: string, step: marks.Turn['step']): Promise<void> {
  await run.confirmLease();
  run.stopping.throwIfAborted();
  const { id, phase } = run.rollout;
  const labels = { [marks.UPDATE_LABEL]: marks.formatUpdate({ id, step, isBehind: phase === 'done' }) };
  const annotations = step === 'prepare' ? { [marks.REPORT_ANNOTATION]: null } : undefined;
  await patchNode(run, name, { metadata: { labels, annotations } });
}

const isCordoned = ({ nodes, rollout }: Coordination, name: string): boolean =>
  nodes.get(name)?.metadata?.labels?.[marks.CORDON_LABEL] === rollout.id;

async function release(run: Coordination, name: string, outcome: Outcome, staysCordoned = false): Promise<Outcome> {
  const { id, phase } = run.rollout;
  // Before any call, during which another node could be told to apply the change.
  if (outcome.state === 'failed') run.stop(outcome.failure);
  const isSilent = outcome.state === 'behind';
  const turn = isSilent && phase === 'done' ? marks.formatUpdate({ id, isBehind: true }) : null;
  const freed = { metadata: { labels: { [marks.UPDATE_LABEL]: turn, [marks.CORDON_LABEL]: null } } };
  await patchNode(run, name, {
    ...freed,
    // A daemon that runs announces itself again, and nothing waits for one that does not.
    ...(isSilent && { metadata: { ...freed.metadata, annotations: { [marks.DAEMON_ANNOTATION]: null } } }),
    ...(isCordoned(run, name) && !staysCordoned && { spec: { unschedulable: null } }),
  });
  return outcome;
}

export async function patchNode({ call, nodes }: Coordination, name: string, body: Fields): Promise<void> {
  const patching = call((api, signal) =>
    api.call<Node>('PATCH', nodePath(name), { body, signal }).catch(allowStatus(404)),
  );
  nodes.see(name, await patching);
}
