import type { Run } from '../../engine/run.ts';
import type { Api } from '../../kube/api.ts';
import type { Caller } from '../api-retry.ts';
import type { NodeCache } from '../nodes.observe.ts';
import type { Plan } from '../plan/plan.observe.ts';
import type { ProgressReader, RolloutNode } from '../progress.ts';
import type { Failure, Rollout } from '../record.ts';

/** A run that holds the rollout's Lease. If its `signal` aborts, it leaves everything as it is for the next holder. */
export interface LeaseHolder extends Run {
  api: Api;
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
  call: Caller;
  /** Resolves once the Lease is known to last for some time. */
  confirmLease(): Promise<void>;
}

/** The holder of the Lease while it works through one rollout. */
export interface Coordinator extends LeaseHolder {
  rollout: Rollout;
  plan: Plan;
  nodes: NodeCache;
  progressOf: ProgressReader;
  /** Aborts when no more updates are to begin. An update that has changed nothing yet is then cancelled. */
  stopping: AbortSignal;
  /** Aborts `stopping`. The first failure becomes the rollout's. */
  stop(failure: Failure): void;
  show(name: string, state: RolloutNode['state'], detail?: string): void;
}
