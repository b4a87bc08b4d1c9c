import type { Container, Explanation, Pod, Resources } from '../../kube/pod-objects.ts';
import type { Clock } from '../clock.ts';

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
}

export interface Sandbox {
  state: 'starting' | 'ready' | 'stopped';
  /** Empty on the host's network. */
  addresses: string[];
  /** The latest run of each container that has had one, by name. */
  runs: ReadonlyMap<string, Run>;
}

/** What a hollow node needs of a container runtime. No call waits: `RuntimeHost.changed` tells when one took effect. */
export interface Runtime {
  inspect(uid: string): Sandbox | undefined;
  /** False when the node has no address left for it. */
  startSandbox(pod: Pod): boolean;
  /** Takes up a pod where its status says that an earlier process left it. */
  restore(pod: Pod): void;
  /** Gives the reason when the container cannot start. */
  startContainer(pod: Pod, container: Container, resources: Resources): Explanation | undefined;
  resizeContainer(uid: string, name: string, resources: Resources): void;
  /** Asks a container to stop, and kills it after `graceMs`. A second call can only shorten the wait. */
  stopContainer(uid: string, name: string, graceMs: number): void;
  stopSandbox(uid: string): void;
  remove(uid: string): void;
}

export interface RuntimeHost {
  clock: Clock;
  changed(uid: string): void;
  podCidrs(): string[];
}

export const isRunning = (run: Run | undefined): run is Run & { exit: undefined } => run !== undefined && !run.exit;
