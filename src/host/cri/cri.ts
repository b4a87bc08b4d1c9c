export interface RuntimeStatus {
  conditions: { type: string; status: boolean; reason: string; message: string }[];
  /** The runtime's settings in effect, as JSON in a shape of its own. */
  config: string | undefined;
}

export interface Sandbox {
  id: string;
  name: string;
  namespace: string;
}

/** A container runtime. Every call rejects with a `CriError`. */
export interface Cri {
  version(): Promise<{ name: string; version: string; api: 'v1' | 'v1alpha2' }>;
  status(): Promise<RuntimeStatus>;
  /** Undefined when the runtime does not say. */
  cgroupDriver(): Promise<'systemd' | 'cgroupfs' | undefined>;
  hasImage(image: string): Promise<boolean>;
  pullImage(image: string, signal?: AbortSignal): Promise<void>;
  listSandboxes(): Promise<Sandbox[]>;
  /** Stops a pod's sandbox with its containers, and removes it. */
  removeSandbox(id: string): Promise<void>;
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
