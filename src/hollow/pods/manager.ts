// Left to the real kubelet: device plugins, preemption for critical pods, probes (all pass), hooks, restart rules of single
// containers, ephemeral containers, Events, eviction under pressure, volumes, images, logs and exec. There is no checkpoint
// either, so a new process reads a resized pod's allocation from its status.
import type { Node } from '../../kube/objects.ts';
import { type Pod, allContainers, findContainerStatus, isTerminal, podPath } from '../../kube/pod-objects.ts';
import { compareText } from '../../support/data.ts';
import { formatTime } from '../../support/duration.ts';
import { addressOf } from '../addresses.ts';
import type { Clock } from '../clock.ts';
import { type Occupancy, rejectionOf, resizeObstacle, wantsResize } from './admission.ts';
import { advance } from './lifecycle.ts';
import { Sandbox } from './sandbox.ts';
import { statusOf } from './status.render.ts';
import type { Worker } from './worker.ts';

/** The node, as its pods see it. */
export interface PodHost {
  os: string;
  address: string;
  node(): Node;
  networkReady(): boolean;
  clock: Clock;
  /** The worker has a new status or a new pod, or has been forgotten. */
  changed(worker: Worker): void;
}

export interface PodManager {
  readonly workers: ReadonlyMap<string, Worker>;
  /** Adds or updates pods. Among new ones, the older are admitted first. */
  apply(pods: Pod[], source: 'api' | 'file'): void;
  /** Stops a pod whose object or file is gone, and then forgets it. */
  remove(uid: string): void;
  /** Looks at every pod again, after a change to the node. */
  resync(): void;
  close(): void;
}

// Kept for documentation, so it routes nowhere. It serves where the cluster gives its Nodes no pod CIDR.
const FALLBACK_POD_CIDRS = ['198.51.100.0/24'];

/** Admits and runs a node's pods. It knows nothing of the API server. */
export function createPodManager(host: PodHost): PodManager {
  const { clock } = host;
  const workers = new Map<string, Worker>();
  const nextIndexes = new Map<string, number>();

  const active = (): Worker[] => [...workers.values()].filter(({ finished }) => !finished);
  const around = (worker: Worker): Occupancy => ({
    node: host.node(),
    os: host.os,
    others: active().filter((other) => other !== worker),
  });

  const newSandbox = (worker: Worker): Sandbox => new Sandbox(clock, () => sync(worker));

  function startSandbox(worker: Worker): Sandbox | undefined {
    const cidrs = worker.pod.spec.hostNetwork ? [] : (host.node().spec?.podCIDRs ?? FALLBACK_POD_CIDRS);
    const addresses = cidrs.map(freeAddress);
    return addresses.every((address) => address !== undefined) ? newSandbox(worker).start(addresses) : undefined;
  }

  function freeAddress(cidr: string): string | undefined {
    const used = new Set(active().flatMap(({ sandbox }) => sandbox?.addresses ?? []));
    // In order, as the host-local plugin hands them out, so that an address is not reused at once.
    for (let tries = 0; tries <= used.size; tries++) {
      const index = nextIndexes.get(cidr) ?? 0;
      nextIndexes.set(cidr, index + 1);
      // The range's first address would be the gateway's.
      const address = addressOf(cidr, index, 2);
      if (!used.has(address)) return address;
    }
    return undefined;
  }

  function add(pod: Pod, isStatic: boolean): void {
    // A pod that was deleted by force may still be stopping, and must not keep out the one that takes its name.
    for (const other of active()) if (other.removed && podPath(other.pod) === podPath(pod)) forget(other);
    const worker = newWorker(pod, isStatic, clock.now());
    workers.set(pod.metadata.uid, worker);
    const rejection =
      worker.finished || pod.metadata.deletionTimestamp ? undefined : rejectionOf(worker, around(worker));
    if (rejection) {
      worker.finished = true;
      worker.status = {
        phase: 'Failed',
        reason: rejection.reason,
        message: `Pod was rejected: ${rejection.message}`,
        observedGeneration: pod.metadata.generation,
        startTime: formatTime(worker.startTime),
      };
    }
    if (!worker.finished && pod.status?.podIP) worker.sandbox = newSandbox(worker).restore(pod);
    sync(worker);
  }

  function update(worker: Worker, pod: Pod): void {
    worker.pod = pod;
    const { phase, reason, message } = pod.status ?? {};
    // A terminal phase is final, whoever wrote it.
    if (isTerminal(phase)) worker.finalStatus ??= { phase, reason, message };
    sync(worker);
  }

  function sync(worker: Worker): void {
    let freed = false;
    if (!worker.finished) {
      const now = clock.now();
      const resized = resize(worker);
      const wakeAt = advance(worker, () => startSandbox(worker), host.networkReady(), now);
      worker.cancelWake?.();
      worker.cancelWake = clock.after(wakeAt - now, () => sync(worker));
      worker.status = statusOf(worker, host.address, now);
      freed = resized || worker.finished;
    }
    if (worker.finished && worker.removed) forget(worker);
    host.changed(worker);
    if (freed) for (const other of active()) if (other.pendingResize?.reason === 'Deferred') sync(other);
  }

  function resize(worker: Worker): boolean {
    const wanted = wantsResize(worker);
    worker.pendingResize = wanted ? resizeObstacle(worker, around(worker)) : undefined;
    if (!wanted || worker.pendingResize) return false;
    for (const { name, resources = {} } of allContainers(worker.pod.spec)) worker.allocated.set(name, resources);
    return true;
  }

  function forget({ pod, sandbox, cancelWake }: Worker): void {
    cancelWake?.();
    sandbox?.stop();
    workers.delete(pod.metadata.uid);
  }

  return {
    workers,
    apply(pods, source) {
      const created = ({ metadata }: Pod): string => metadata.creationTimestamp ?? '';
      // Creation times are whole seconds, and within one a pod that already runs was admitted first.
      const unstarted = ({ status }: Pod): number => Number(!status?.startTime);
      for (const pod of pods.toSorted((a, b) => compareText(created(a), created(b)) || unstarted(a) - unstarted(b))) {
        const worker = workers.get(pod.metadata.uid);
        if (worker) update(worker, pod);
        else add(pod, source === 'file');
      }
    },
    remove(uid) {
      const worker = workers.get(uid);
      if (worker) sync(Object.assign(worker, { removed: true }));
    },
    resync: () => active().forEach(sync),
    close: () => workers.forEach(forget),
  };
}

function newWorker(pod: Pod, isStatic: boolean, now: number): Worker {
  // What an earlier process granted stands, even if the spec has asked for more since.
  const allocated = allContainers(pod.spec).map(({ name, resources = {} }) => {
    const status = findContainerStatus(pod.status, name);
    const granted = status?.allocatedResources && {
      ...(status.resources ?? resources),
      requests: status.allocatedResources,
    };
    return [name, granted ?? resources] as const;
  });
  return {
    pod,
    isStatic,
    startTime: Date.parse(pod.status?.startTime ?? formatTime(now)),
    allocated: new Map(allocated),
    waiting: new Map(),
    backoffMs: new Map(),
    replacing: new Set(),
    finished: isTerminal(pod.status?.phase),
    removed: false,
  };
}
