import type { Container, Explanation, Phase, Pod, PodStatus, Resources } from '../../kube/pod-objects.ts';
import type { Sandbox } from './sandbox.ts';

/** What a node remembers about one of its pods. */
export interface Worker {
  pod: Pod;
  isStatic: boolean;
  startTime: number;
  sandbox?: Sandbox;
  /** Cancels the timer for its next step. */
  cancelWake?: () => void;
  /** What each container was granted. It lags behind the spec while a resize is pending. */
  allocated: Map<string, Resources>;
  pendingResize?: Explanation;
  /** Why a container is not being started. */
  waiting: Map<string, Explanation>;
  backoffMs: Map<string, number>;
  /** Containers that were stopped in order to be started again, whatever the restart policy. */
  replacing: Set<string>;
  /** The end that was decided for the pod, whatever its containers do. */
  finalStatus?: Partial<Explanation> & { phase: Phase };
  /** Set once the pod is stopping: when its containers are killed. */
  killAt?: number;
  /** Nothing of it runs or will run again, so it holds no resources. */
  finished: boolean;
  /** Its object or file is gone. */
  removed: boolean;
  status?: PodStatus;
}

export const allocatedTo = ({ allocated }: Worker, container: Container): Resources =>
  allocated.get(container.name) ?? {};
