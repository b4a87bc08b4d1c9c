import type { Result, Run } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { someOf } from '../support/text.ts';
import { DELETED, OPTED_OUT, type RolloutNode } from './progress.ts';
import type { Failure, Rollout } from './record.ts';
import type { Task } from './task.ts';

export interface RolloutSummary {
  id: string;
  /** `planned` has not begun, `paused` has no process at work on it, and since a `rolled-back` one nodes have gone back. */
  phase: Rollout['phase'] | 'planned' | 'paused' | 'rolled-back';
  startedAt: string;
  kubernetesVersion?: string;
  /** It takes the kubelets alone to this version. */
  kubeletVersion?: string;
  /** The revision that it goes back to. */
  undoTo?: number;
  /** The fields that it names, such as `maxPods` or `apiServer`. */
  settings: string[];
  /** The paths of the files that it carries. */
  files?: string[];
  /** The names of the add-ons that it applies. */
  addons?: string[];
  /** A restart, a reboot, a containerd or only add-ons, in place of all that. */
  task?: Task;
  selector?: string;
  maxUnavailable: string;
  /** The process that holds the rollout's Lease. */
  coordinator?: string;
  failure?: Failure;
}

export interface RolloutResult extends Result {
  /** Undefined if the cluster has had none, or if there was nothing to do. */
  rollout?: RolloutSummary;
  /** The selected nodes, in the order of their updates. */
  nodes: RolloutNode[];
  /** In the plan of an undo that takes two rollouts: the second. */
  next?: Pick<RolloutResult, 'rollout' | 'nodes' | 'diff'>;
}

export function summaryOf({
  id,
  phase,
  startedAt,
  change,
  selector,
  pace,
  failure,
  author,
  task,
}: Rollout): RolloutSummary {
  const { kubernetesVersion, kubeletVersion, cluster, kubelet } = change;
  const settings = Object.keys({ ...cluster, ...kubelet });
  const what = {
    kubernetesVersion,
    kubeletVersion,
    undoTo: author?.undoTo,
    settings,
    files: change.files?.given,
    addons: change.addons?.given,
    task,
    selector,
  };
  return { id, phase, startedAt, ...what, maxUnavailable: pace.maxUnavailable, failure };
}

/** Throws unless the rollout has come to its end. */
export function requireDone({ phase, failure, change, author, task }: Rollout): void {
  if (phase === 'done') return;
  if (phase === 'running') {
    const message =
      "The other nodes are done. This host is the last, and reboots now, so the control planes' daemons finish the rollout";
    throw new NodebootError(
      'ROLLOUT_HANDED_OVER',
      message,
      "After the boot, 'nodeboot rollout status' shows the outcome.",
    );
  }
  const way = change.isNarrowed ? 'a rollout of the earlier values' : "'nodeboot rollout undo'";
  const other = author?.undoTo === undefined && (!task || task.addons) ? `, and ${way} takes them back` : '';
  const back = `${task?.addons ? 'Objects' : 'Nodes'} that have the change keep it: the same command goes on${other}.`;
  if (phase === 'aborted' || !failure) throw new NodebootError('ROLLOUT_ABORTED', 'The rollout was aborted', back);
  const { code, message, hint } = failure;
  if (code === 'DRAIN_BLOCKED') throw new NodebootError(code, message, `${hint} Then run the same command again.`);
  // Exit 6 promises that the node is as it was.
  const own =
    (['CHANGES_KEPT', 'UNDO_FAILED', 'NODE_SILENT'] as const).find((name) => name === code) ?? 'ROLLOUT_FAILED';
  throw new NodebootError(own, `The rollout has stopped. ${message}`, `${hint}\n${back}`.trim());
}

/**
 * A worker that misses new settings catches up, and costs only a warning. Control planes must agree, and no node
 * catches up with a task, so those throw.
 */
export function requireAllReached({ reporter }: Run, { task }: Rollout, nodes: RolloutNode[]): void {
  const leftOut = nodes.filter(({ state, detail }) => ['behind', 'skipped'].includes(state) && detail !== DELETED);
  const isOwed = ({ role, state, detail, changes }: RolloutNode): boolean =>
    role === 'control-plane' ? state === 'behind' || changes.length > 0 : !!task && detail !== OPTED_OUT;
  const describe = (some: RolloutNode[]): string =>
    `The rollout has left out ${someOf(some.map(({ name, detail }) => `${name} (${detail})`))}`;
  const others = leftOut.filter((node) => !isOwed(node));
  if (others.length > 0) reporter.warn(`${describe(others)}.`, 'NODES_LEFT_OUT');
  if (others.length === leftOut.length) return;
  const hint = task
    ? 'Fix that, and run the command with a --selector for those nodes.'
    : "A control plane catches up when its daemon runs. Or run 'nodeboot upgrade node' there.";
  throw new NodebootError('NODES_LEFT_OUT', describe(leftOut.filter(isOwed)), hint);
}
