import {
  type Container,
  type ContainerState,
  type ContainerStatus,
  type Phase,
  type PodStatus,
  findContainerStatus,
  servingContainers,
} from '../../kube/pod-objects.ts';
import { compareText } from '../../support/data.ts';
import { formatTime } from '../../support/duration.ts';
import { conditionsOf } from './conditions.render.ts';
import { unfinishedInit } from './lifecycle.ts';
import { type Run, isRunning } from './sandbox.ts';
import { type Worker, allocatedTo } from './worker.ts';

/** The status that a kubelet would report for the pod. */
export function statusOf(worker: Worker, hostIP: string, now: number): PodStatus {
  const { metadata, spec } = worker.pod;
  const describe = (container: Container): ContainerStatus => containerStatusOf(worker, container);
  const addresses = spec.hostNetwork
    ? [hostIP]
    : worker.sandbox?.state === 'starting'
      ? []
      : (worker.sandbox?.addresses ?? []);
  const status: PodStatus = {
    phase: phaseOf(worker),
    ...(worker.finished && worker.finalStatus),
    observedGeneration: metadata.generation,
    startTime: formatTime(worker.startTime),
    hostIP,
    hostIPs: [{ ip: hostIP }],
    ...(addresses.length > 0 && { podIP: addresses[0], podIPs: addresses.map((ip) => ({ ip })) }),
    initContainerStatuses: spec.initContainers?.map(describe),
    containerStatuses: spec.containers.map(describe).sort((a, b) => compareText(a.name, b.name)),
  };
  return { ...status, conditions: conditionsOf(worker, status, now) };
}

function phaseOf({ pod, finished, sandbox }: Worker): Phase {
  const runs = pod.spec.containers.map(({ name }) => sandbox?.runs.get(name));
  if (finished) return runs.every((run) => run?.exit?.code === 0) ? 'Succeeded' : 'Failed';
  return runs.includes(undefined) ? 'Pending' : 'Running';
}

function containerStatusOf(worker: Worker, container: Container): ContainerStatus {
  const { spec, status } = worker.pod;
  const { name } = container;
  const run = worker.sandbox?.runs.get(name);
  const waiting = worker.waiting.get(name);
  if (!run) {
    const reason = spec.initContainers?.length ? 'PodInitializing' : 'ContainerCreating';
    const isLost = worker.finished && unfinishedInit(worker).length === 0;
    return {
      name,
      image: container.image,
      imageID: '',
      ready: false,
      started: false,
      restartCount: 0,
      state: isLost ? NEVER_RAN : { waiting: waiting ?? { reason } },
      lastState: findContainerStatus(status, name)?.lastState,
    };
  }
  return {
    name,
    image: run.image,
    imageID: run.image,
    containerID: run.id,
    ready: servingContainers(spec).includes(container) ? isRunning(run) : run.exit?.code === 0,
    started: isRunning(run),
    restartCount: run.attempt,
    state: waiting ? { waiting } : stateOf(run),
    lastState: waiting ? stateOf(run) : run.previous && stateOf(run.previous),
    allocatedResources: allocatedTo(worker, container).requests,
    resources: run.resources,
  };
}

function stateOf({ id, startedAt, exit }: Run): ContainerState {
  if (!exit) return { running: { startedAt: formatTime(startedAt) } };
  const times = { startedAt: formatTime(startedAt), finishedAt: formatTime(exit.at) };
  return { terminated: { exitCode: exit.code, reason: exit.reason, containerID: id, ...times } };
}

const NEVER_RAN: ContainerState = {
  terminated: {
    exitCode: 137,
    reason: 'ContainerStatusUnknown',
    message: 'The container could not be located when the pod was terminated',
  },
};
