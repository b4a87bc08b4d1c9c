import { randomUUID } from 'node:crypto';
import { addressOf } from '../addresses.ts';
import {
  type ContainerState,
  type ContainerStatus,
  allContainers,
  findContainerStatus,
} from '../../kube/pod-objects.ts';
import type { Run, Runtime, RuntimeHost, Sandbox } from './runtime.ts';
import { type Script, scriptOf } from './script.ts';

// Long enough for ContainerCreating and PodResizeInProgress to reach the API server, as they do from a kubelet.
const SANDBOX_MS = 200;
const RESIZE_MS = 1000;

const KILLED = 137;
const TERMINATED = 143;

interface Process extends Run {
  script?: Script;
  endsAt?: number;
  cancelEnd?: () => void;
  cancelResize?: () => void;
}

interface MemorySandbox extends Sandbox {
  runs: Map<string, Process>;
  cancelStart?: () => void;
}

/** A runtime in which a container is a timer that follows the pod's annotations. */
export function createMemoryRuntime(host: RuntimeHost): Runtime {
  const { clock } = host;
  const sandboxes = new Map<string, MemorySandbox>();
  const nextIndexes = new Map<string, number>();

  function endAt(uid: string, run: Process, at: number, code: number, reason?: string): void {
    if (at >= (run.endsAt ?? Infinity)) return;
    run.cancelEnd?.();
    run.endsAt = at;
    run.cancelEnd = clock.after(at - clock.now(), () => {
      run.cancelResize?.();
      run.exit = { code, reason: reason ?? (code === 0 ? 'Completed' : 'Error'), at: clock.now() };
      host.changed(uid);
    });
  }

  function play(uid: string, run: Process, script: Script): void {
    run.script = script;
    endAt(uid, run, run.startedAt + script.runMs, script.exitCode, script.reason);
  }

  function freeAddress(cidr: string): string | undefined {
    const used = new Set([...sandboxes.values()].flatMap((each) => (each.state === 'stopped' ? [] : each.addresses)));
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

  function stopSandbox(uid: string): void {
    const sandbox = sandboxes.get(uid);
    if (!sandbox) return;
    sandbox.state = 'stopped';
    sandbox.cancelStart?.();
    for (const run of sandbox.runs.values()) {
      run.cancelEnd?.();
      run.cancelResize?.();
    }
  }

  return {
    inspect: (uid) => sandboxes.get(uid),

    startSandbox({ metadata: { uid }, spec }) {
      const addresses = spec.hostNetwork ? [] : host.podCidrs().map(freeAddress);
      if (!addresses.every((address) => address !== undefined)) return false;
      const sandbox: MemorySandbox = { state: 'starting', addresses, runs: new Map() };
      sandbox.cancelStart = clock.after(SANDBOX_MS, () => {
        sandbox.state = 'ready';
        host.changed(uid);
      });
      sandboxes.set(uid, sandbox);
      return true;
    },

    restore(pod) {
      if (!pod.status?.podIP) return;
      const addresses = pod.spec.hostNetwork ? [] : (pod.status.podIPs ?? []).map(({ ip }) => ip);
      const sandbox: MemorySandbox = { state: 'ready', addresses, runs: new Map() };
      sandboxes.set(pod.metadata.uid, sandbox);
      for (const container of allContainers(pod.spec)) {
        const status = findContainerStatus(pod.status, container.name);
        const run = status && runFromStatus(status);
        if (!run) continue;
        sandbox.runs.set(container.name, run);
        const script = scriptOf(pod, container, run.attempt);
        if (!run.exit && !('problem' in script)) play(pod.metadata.uid, run, script);
      }
    },

    startContainer(pod, container, resources) {
      const runs = sandboxes.get(pod.metadata.uid)?.runs;
      const last = runs?.get(container.name);
      const attempt = last ? last.attempt + 1 : 0;
      const script = scriptOf(pod, container, attempt);
      if ('problem' in script) return { reason: 'CreateContainerConfigError', message: script.problem };
      const run: Process = {
        id: `hollow://${randomUUID()}`,
        image: container.image,
        attempt,
        startedAt: clock.now(),
        resources,
        previous: last && { ...last, previous: undefined },
      };
      runs?.set(container.name, run);
      play(pod.metadata.uid, run, script);
      return undefined;
    },

    resizeContainer(uid, name, resources) {
      const run = sandboxes.get(uid)?.runs.get(name);
      if (!run || run.cancelResize) return;
      run.cancelResize = clock.after(RESIZE_MS, () => {
        Object.assign(run, { resources, cancelResize: undefined });
        host.changed(uid);
      });
    },

    stopContainer(uid, name, graceMs) {
      const run = sandboxes.get(uid)?.runs.get(name);
      if (!run || run.exit) return;
      const { stopMs = 0, runMs = Infinity } = run.script ?? {};
      if (stopMs > graceMs) endAt(uid, run, clock.now() + graceMs, KILLED);
      // Work that is cut short must not count as done, or a drained Job would complete.
      else endAt(uid, run, clock.now() + stopMs, runMs === Infinity ? 0 : TERMINATED);
    },

    stopSandbox,

    remove(uid) {
      stopSandbox(uid);
      sandboxes.delete(uid);
    },
  };
}

function runFromStatus(status: ContainerStatus): Run | undefined {
  const read = ({ running, terminated }: ContainerState = {}): Run | undefined => {
    const startedAt = (running ?? terminated)?.startedAt;
    if (!startedAt) return undefined;
    return {
      id: terminated?.containerID ?? status.containerID ?? '',
      image: status.image,
      attempt: status.restartCount,
      startedAt: Date.parse(startedAt),
      resources: status.resources ?? {},
      exit: terminated && {
        code: terminated.exitCode,
        reason: terminated.reason,
        at: Date.parse(terminated.finishedAt ?? startedAt),
      },
    };
  };
  const latest = read(status.state);
  const previous = read(status.lastState);
  return latest ? { ...latest, previous } : previous;
}
