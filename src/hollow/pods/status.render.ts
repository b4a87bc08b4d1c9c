import { compareText } from '../../support/data.ts';
import { formatTime } from '../../support/duration.ts';
import {
  type Container,
  type ContainerState,
  type ContainerStatus,
  type Phase,
  type PodStatus,
  findContainerStatus,
  isSidecar,
} from '../../kube/pod-objects.ts';
import { conditionsOf } from './conditions.render.ts';
import { unfinishedInit } from './lifecycle.ts';
import { type Run, type Sandbox, isRunning } from './runtime.ts';
import { type Worker, allocatedTo } from './worker.ts';

/** The status that a kubelet would report for the pod. */
export function statusOf(worker: Worker, sandbox: Sandbox | undefined, hostIP: string, now: number): PodStatus {
  const { metadata, spec } = worker.pod;
  const describe = (container: Container): ContainerStatus => containerStatusOf(worker, sandbox, container);
  const addresses = spec.hostNetwork ? [hostIP] : sandbox?.state === 'starting' ? [] : (sandbox?.addresses ?? []);
  const status: PodStatus = {
    phase: phaseOf(worker, sandbox),
    ...(worker.finished && worker.finalStatus),
    observedGeneration: metadata.generation,
    startTime: formatTime(worker.startTime),
    hostIP,
    hostIPs: [{ ip: hostIP }],
    ...(addresses.length > 0 && { podIP: addresses[0], podIPs: addresses.map((ip) => ({ ip })) }),
    initContainerStatuses: spec.initContainers?.map(describe),
    containerStatuses: spec.containers.map(describe).sort((a, b) => compareText(a.name, b.name)),
  };
  return { ...status, conditions: conditionsOf(worker, sandbox, status, now) };
}

function phaseOf({ pod, finished }: Worker, sandbox: Sandbox | undefined): Phase {
  const runs = pod.spec.containers.map(({ name }) => sandbox?.runs.get(name));
  if (finished) return runs.every((run) => run?.exit?.code === 0) ? 'Succeeded' : 'Failed';
  return runs.includes(undefined) ? 'Pending' : 'Running';
}

function containerStatusOf(worker: Worker, sandbox: Sandbox | undefined, container: Container): ContainerStatus {
  const { spec, status } = worker.pod;
  const { name } = container;
  const run = sandbox?.runs.get(name);
  const waiting = worker.waiting.get(name);
  if (!run) {
    const reason = spec.initContainers?.length ? 'PodInitializing' : 'ContainerCreating';
    const isLost = worker.finished && unfinishedInit(spec, sandbox).length === 0;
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
  const keepsRunning = spec.containers.includes(container) || isSidecar(spec, container);
  return {
    name,
    image: run.image,
    imageID: run.image,
    containerID: run.id,
    ready: keepsRunning ? isRunning(run) : run.exit?.code === 0,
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
