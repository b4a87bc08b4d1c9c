import type { Kind, Resource } from '../../engine/resource.ts';
import { type PodTarget, awaitPod } from './await-pod.ts';
import { startOf } from './running-pod.ts';

/** Proof that a component would pass its liveness probe. It needs the component to be running. */
export const kind: Kind<Resource & PodTarget> = {
  scope: 'host',
  verify: (pod, step) => awaitPod(step, pod, 'healthy', startOf(pod, step)),
};
