import type { Result } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import type { RolloutNode } from './progress.ts';
import type { Failure, Rollout } from './record.ts';

export interface RolloutSummary {
  id: string;
  /** `planned` has not begun, and `paused` has no process at work on it. */
  phase: Rollout['phase'] | 'planned' | 'paused';
  startedAt: string;
  kubernetesVersion?: string;
  /** It takes the kubelets alone to this version. */
  kubeletVersion?: string;
  /** The revision that it goes back to. */
  undoTo?: number;
  /** The fields that it names, such as `maxPods` or `apiServer`. */
  settings: string[];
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

export function summaryOf({ id, phase, startedAt, change, selector, pace, failure, author }: Rollout): RolloutSummary {
  const { kubernetesVersion, kubeletVersion, cluster, kubelet } = change;
  const settings = Object.keys({ ...cluster, ...kubelet });
  const what = { kubernetesVersion, kubeletVersion, undoTo: author?.undoTo, settings, selector };
  return { id, phase, startedAt, ...what, maxUnavailable: pace.maxUnavailable, failure };
}

/** Throws unless the rollout has come to its end. */
export function requireDone({ phase, failure, change, author }: Rollout): void {
  if (phase === 'done') return;
  const way = change.isNarrowed ? 'a rollout of the earlier values' : "'nodeboot rollout undo'";
  const other = author?.undoTo === undefined ? `, and ${way} takes them back` : '';
  const back = `Nodes that have the change keep it: the same command goes on${other}.`;
  if (phase === 'aborted' || !failure) throw new NodebootError('ROLLOUT_ABORTED', 'The rollout was aborted', back);
  const { code, message, hint } = failure;
  if (code === 'DRAIN_BLOCKED') throw new NodebootError(code, message, `${hint} Then run the same command again.`);
  // Exit 6 promises that the node is as it was.
  const own =
    (['CHANGES_KEPT', 'UNDO_FAILED', 'NODE_SILENT'] as const).find((name) => name === code) ?? 'ROLLOUT_FAILED';
  throw new NodebootError(own, `The rollout has stopped. ${message}`, `${hint}\n${back}`.trim());
}
