import type { Failure, Rollout } from '../record.ts';
import type { Run } from '../../engine/run.ts';
import type { Caller } from '../api-retry.ts';
import type { Confirm } from './lease.ts';
import type { NodeView } from '../nodes.observe.ts';
import type { RolloutNode } from '../progress.ts';

/** A run that holds the rollout's lease. When its `signal` aborts, all stays as it is for the next one. */
export interface Coordination extends Run {
  rollout: Rollout;
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
  call: Caller;
  nodes: NodeView;
  confirmLease: Confirm;
  /** Aborts when no more turns are to begin. Those that have changed nothing yet are taken back. */
  stopping: AbortSignal;
  /** The first failure is the rollout's. */
  stop(failure: Failure): void;
  show(name: string, state: RolloutNode['state'], detail?: string): void;
}
