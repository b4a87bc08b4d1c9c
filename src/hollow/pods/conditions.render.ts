import { type Condition, findCondition } from '../../kube/objects.ts';
import {
  type Container,
  type Explanation,
  type PodStatus,
  allContainers,
  findContainerStatus,
  servingContainers,
} from '../../kube/pod-objects.ts';
import { resizedResources } from '../../kube/pod-resources.ts';
import { formatTime } from '../../support/duration.ts';
import { unfinishedInit } from './lifecycle.ts';
import { isRunning } from './sandbox.ts';
import { type Worker, allocatedTo } from './worker.ts';

/** These two are present only while they are true. */
export const RESIZE_CONDITIONS = ['PodResizePending', 'PodResizeInProgress'];

/** The conditions that a kubelet owns. Those of other owners, such as DisruptionTarget, are left as they are. */
export function conditionsOf(worker: Worker, status: PodStatus, now: number): Condition[] {
  const { metadata, spec } = worker.pod;
  const condition = (type: string, holds: boolean, why?: Explanation): Condition => {
    const value = holds ? 'True' : 'False';
    const before = findCondition(worker.status ?? worker.pod.status, type);
    const lastTransitionTime = (before?.status === value && before.lastTransitionTime) || formatTime(now);
    return { type, status: value, ...why, lastTransitionTime, observedGeneration: metadata.generation };
  };

  const uninitialized = listing('ContainersNotInitialized', 'incomplete', unfinishedInit(worker));
  const unready = whyUnready(worker, status);
  const gated = unready ?? closedGates(worker);
  const isResizing = allContainers(spec).some((container) => {
    const run = worker.sandbox?.runs.get(container.name);
    return isRunning(run) && resizedResources(run.resources, allocatedTo(worker, container)).length > 0;
  });
  return [
    ...(worker.pendingResize && !worker.finished ? [condition('PodResizePending', true, worker.pendingResize)] : []),
    ...(isResizing ? [condition('PodResizeInProgress', true)] : []),
    condition('PodReadyToStartContainers', worker.sandbox?.state === 'ready'),
    condition('Initialized', !uninitialized, status.phase === 'Succeeded' ? unready : uninitialized),
    condition('Ready', !gated, gated),
    condition('ContainersReady', !unready, unready),
    condition('PodScheduled', true),
  ];
}

function whyUnready({ pod: { spec }, finalStatus }: Worker, status: PodStatus): Explanation | undefined {
  if (status.phase === 'Succeeded') return { reason: 'PodCompleted' };
  // A pod that was deleted between two init containers is Failed too, but a kubelet does not say so here.
  const hasFailure = allContainers(spec).some(
    ({ name }) => findContainerStatus(status, name)?.state.terminated?.exitCode,
  );
  if (status.phase === 'Failed' && (finalStatus || hasFailure)) return { reason: 'PodFailed' };
  const unready = servingContainers(spec).filter(({ name }) => !findContainerStatus(status, name)?.ready);
  return listing('ContainersNotReady', 'unready', unready);
}

function closedGates({ pod }: Worker): Explanation | undefined {
  const closed = (pod.spec.readinessGates ?? []).flatMap(({ conditionType }) => {
    const gate = `pod readiness gate "${conditionType}"`;
    const status = findCondition(pod.status, conditionType)?.status;
    if (status === undefined) return `corresponding condition of ${gate} does not exist.`;
    return status === 'True' ? [] : `the status of ${gate} is not "True", but ${status}`;
  });
  return closed.length > 0 ? { reason: 'ReadinessGatesNotReady', message: closed.join(', ') } : undefined;
}

const listing = (reason: string, adjective: string, containers: Container[]): Explanation | undefined =>
  containers.length > 0
    ? { reason, message: `containers with ${adjective} status: [${containers.map(({ name }) => name).join(' ')}]` }
    : undefined;
