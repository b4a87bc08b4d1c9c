export interface RuntimeStatus {
  conditions: { type: string; status: boolean; reason: string; message: string }[];
  /** The runtime's settings in effect, as JSON in a shape of its own. */
  config: string | undefined;
  /** Of containerd: the CNI configs that it has loaded, as JSON, and `OK` or why the last load failed. */
  network?: { loaded?: string; outcome?: string };
}

export interface Sandbox {
  id: string;
  name: string;
  namespace: string;
  isStopped: boolean;
  /** When the kubelet first saw the pod, which for a static pod is when it read that manifest. */
  seenAt?: number;
}

export interface Container {
  id: string;
  sandboxId: string;
  name: string;
  pod: string;
  namespace: string;
  state: 'running' | 'exited' | 'other';
  createdAt: number;
}

export interface ContainerExit {
  exitCode: number;
  finishedAt: number;
  /** The runtime's own account, as of a program that could not be started. */
  message: string;
  logPath: string;
  /** Such as OOMKilled; or Unknown, for one that was running when the host went down. */
  reason?: string;
}

/** One command, in a pod of its own that no kubelet knows of. */
export interface Job {
  /** Of the pod, which is in kube-system and on the host's network. */
  name: string;
  image: string;
  command: string[];
  /** A folder of the host, which it sees at the same path. */
  folder: string;
  /** It must exist. */
  logFolder: string;
  cgroupDriver: string;
}

export interface PullLogin {
  username: string;
  password: string;
  /** The URL of the server that it is for. */
  serverAddress: string;
}

/** A container runtime. Every call rejects with a `CriError`. */
export interface Cri {
  version(): Promise<{ name: string; version: string; api: 'v1' | 'v1alpha2' }>;
  status(): Promise<RuntimeStatus>;
  /** Undefined when the runtime does not say. */
  cgroupDriver(): Promise<'systemd' | 'cgroupfs' | undefined>;
  hasImage(image: string): Promise<boolean>;
  /** Whether the kubelet's garbage collection spares an image. */
  isPinned(image: string): Promise<boolean>;
  pullImage(image: string, signal?: AbortSignal, login?: PullLogin): Promise<void>;
  listSandboxes(): Promise<Sandbox[]>;
  /** Stops a pod's sandbox with its containers, and removes it. */
  removeSandbox(id: string): Promise<void>;
  listContainers(): Promise<Container[]>;
  containerExit(id: string): Promise<ContainerExit | undefined>;
  /** Sends SIGTERM, and SIGKILL after the grace period. */
  stopContainer(id: string, graceSeconds: number): Promise<void>;
  /** Gives the ID of its container. The caller removes its sandbox, also after a failure. */
  startJob(job: Job): Promise<string>;
  close(): void;
}

export class CriError extends Error {
  /** `unimplemented`: the socket speaks gRPC, but not this call. `denied`: this user may not open it. */
  readonly kind: 'unimplemented' | 'denied' | 'failed';

  constructor(kind: CriError['kind'], message: string) {
    super(message);
    this.kind = kind;
  }
}
