import { randomUUID } from 'node:crypto';
import {
  type Container,
  type ContainerState,
  type ContainerStatus,
  type Explanation,
  type Pod,
  type Resources,
  allContainers,
  findContainerStatus,
} from '../../kube/pod-objects.ts';
import type { Clock } from '../clock.ts';
import { type Script, scriptOf } from './script.ts';

// Long enough for ContainerCreating and PodResizeInProgress to reach the API server, as they do from a kubelet.
const SANDBOX_MS = 200;
const RESIZE_MS = 1000;

const KILLED = 137;
const TERMINATED = 143;

/** One run of a container. Times are in milliseconds. */
export interface Run {
  id: string;
  image: string;
  /** How many runs came before this one. */
  attempt: number;
  startedAt: number;
  resources: Resources;
  exit?: { code: number; reason: string; at: number };
  previous?: Run;
  script?: Script;
  end?: { at: number; cancel: () => void };
  cancelResize?: () => void;
}

export const isRunning = (run: Run | undefined): run is Run & { exit: undefined } => run !== undefined && !run.exit;

/** A pod in a runtime whose containers are timers that follow its annotations. No call waits for its effect. */
export class Sandbox {
  state: 'starting' | 'ready' | 'stopped' = 'starting';
  /** Empty on the host's network. */
  addresses: string[] = [];
  /** The latest run of each container that has had one, by name. */
  readonly runs = new Map<string, Run>();
  readonly #clock: Clock;
  readonly #changed: () => void;
  #cancelStart?: () => void;

  /** `changed` is told when a call has taken effect, or a container has ended. */
  constructor(clock: Clock, changed: () => void) {
    this.#clock = clock;
    this.#changed = changed;
  }

  start(addresses: string[]): this {
    this.addresses = addresses;
    this.#cancelStart = this.#clock.after(SANDBOX_MS, () => {
      this.state = 'ready';
      this.#changed();
    });
    return this;
  }

  /** Takes up a pod where its status says that an earlier process left it. */
  restore(pod: Pod): this {
    this.state = 'ready';
    this.addresses = pod.spec.hostNetwork ? [] : (pod.status?.podIPs ?? []).map(({ ip }) => ip);
    for (const container of allContainers(pod.spec)) {
      const status = findContainerStatus(pod.status, container.name);
      const run = status && runFromStatus(status);
      if (!run) continue;
      this.runs.set(container.name, run);
      const script = scriptOf(pod, container, run.attempt);
      if (!run.exit && !('problem' in script)) this.#play(run, script);
    }
    return this;
  }

  /** Gives the reason when the container cannot start. */
  startContainer(pod: Pod, container: Container, resources: Resources): Explanation | undefined {
    const last = this.runs.get(container.name);
    const attempt = last ? last.attempt + 1 : 0;
    const script = scriptOf(pod, container, attempt);
    if ('problem' in script) return { reason: 'CreateContainerConfigError', message: script.problem };
    const run: Run = {
      id: `hollow://${randomUUID()}`,
      image: container.image,
      attempt,
      startedAt: this.#clock.now(),
      resources,
      previous: last && { ...last, previous: undefined },
    };
    this.runs.set(container.name, run);
    this.#play(run, script);
    return undefined;
  }

  resizeContainer(run: Run, resources: Resources): void {
    run.cancelResize ??= this.#clock.after(RESIZE_MS, () => {
      Object.assign(run, { resources, cancelResize: undefined });
      this.#changed();
    });
  }

  /** Asks a container to stop, and kills it after `graceMs`. A second call can only shorten the wait. */
  stopContainer(run: Run, graceMs: number): void {
    const { stopMs = 0, runMs = Infinity } = run.script ?? {};
    if (stopMs > graceMs) this.#endAt(run, this.#clock.now() + graceMs, KILLED);
    // Work that is cut short must not count as done, or a drained Job would complete.
    else this.#endAt(run, this.#clock.now() + stopMs, runMs === Infinity ? 0 : TERMINATED);
  }

  stop(): void {
    this.state = 'stopped';
    this.#cancelStart?.();
    for (const run of this.runs.values()) {
      run.end?.cancel();
      run.cancelResize?.();
    }
  }

  #play(run: Run, script: Script): void {
    run.script = script;
    this.#endAt(run, run.startedAt + script.runMs, script.exitCode, script.reason);
  }

  #endAt(run: Run, at: number, code: number, reason = code === 0 ? 'Completed' : 'Error'): void {
    if (at >= (run.end?.at ?? Infinity)) return;
    run.end?.cancel();
    const cancel = this.#clock.after(at - this.#clock.now(), () => {
      run.cancelResize?.();
      run.exit = { code, reason, at: this.#clock.now() };
      this.#changed();
    });
    run.end = { at, cancel };
  }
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
