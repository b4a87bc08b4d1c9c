/** Every expected failure and the exit code that it ends with. docs/troubleshooting.md gives each one's remedy. */
export const EXIT_CODES = {
  INTERNAL: 1,

  USAGE: 2,
  CONFIG_INVALID: 2,
  NODE_NAME_INVALID: 2,
  KUBELET_SETTING_REFUSED: 2,
  CONFIG_REJECTED: 2,
  DOWNLOAD_NOT_FOUND: 2,
  BUNDLE_UNFIT: 2,

  PREFLIGHT_FAILED: 3,
  LOCKED: 3,
  FILE_ERROR: 3,
  STATE_UNREADABLE: 3,
  SERVICE_ERROR: 3,
  MOUNT_BUSY: 3,
  PKI_UNUSABLE: 3,
  UNDO_FAILED: 3,
  IMAGE_UNFIT: 3,
  MANIFEST_EDITED: 3,
  ETCD_DATA_MOVED: 3,
  RUN_UNFINISHED: 3,
  CHANGES_KEPT: 3,
  NO_GENERATION: 3,
  INSTALL_BLOCKED: 3,
  QUORUM_AT_RISK: 3,
  ROLLOUT_BUSY: 3,
  ROLLOUT_ABORTED: 3,

  API_UNREACHABLE: 4,
  API_NOT_READY: 4,
  API_BAD_REPLY: 4,
  PROXY_REFUSED: 4,
  TOKEN_UNKNOWN: 4,
  CLOCK_SKEW: 4,
  CSR_PENDING: 4,
  NODE_NOT_READY: 4,
  ETCD_UNAVAILABLE: 4,
  DOWNLOAD_FAILED: 4,
  RENEWAL_DEFERRED: 4,
  DRAIN_BLOCKED: 4,

  TOKEN_SECRET_WRONG: 5,
  CA_PIN_MISMATCH: 5,
  TLS_UNTRUSTED: 5,
  API_REFUSED: 5,
  CSR_DENIED: 5,
  NODE_NAME_IN_USE: 5,
  NODE_TAINTS_MISSING: 5,
  OTHER_IDENTITY: 5,
  CREDENTIALS_INVALID: 5,
  CERTIFICATE_KEY_REFUSED: 5,
  ETCD_MEMBER_EXISTS: 5,
  DOWNLOAD_REFUSED: 5,
  CHECKSUM_MISMATCH: 5,
  DOWNLOAD_INVALID: 5,
  BACKUP_INVALID: 5,

  KUBELET_EXITED: 6,
  KUBELET_SILENT: 6,
  CONTROL_PLANE_FAILED: 6,
  RESTORE_FAILED: 6,
  ROLLOUT_FAILED: 6,

  UNHEALTHY: 7,

  // The command ends with 128 plus the signal's number, as a shell would report it.
  INTERRUPTED: 130,
} as const;

export type ErrorCode = keyof typeof EXIT_CODES;

/** An expected failure: what was found and where, and in `hint` the command or line that fixes it. */
export class NodebootError extends Error {
  override name = 'NodebootError';
  readonly code: ErrorCode;
  readonly hint: string;

  constructor(code: ErrorCode, message: string, hint: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.hint = hint;
  }

  get exitCode(): number {
    return EXIT_CODES[this.code];
  }
}

/** A failure that time may fix. `retry` reports it and tries again, and throws it only at the deadline. */
export class NotYet extends NodebootError {
  /** How long the server asked to be left alone. */
  readonly retryAfterMs: number | undefined;
  readonly #since = performance.now();

  constructor(code: ErrorCode, message: string, hint: string, options?: ErrorOptions & { retryAfterMs?: number }) {
    super(code, message, hint, options);
    this.retryAfterMs = options?.retryAfterMs;
  }

  /** What is left of that time. */
  get holdMs(): number {
    return Math.max(0, this.#since + (this.retryAfterMs ?? 0) - performance.now());
  }
}

/** Time ran out while waiting for something on the way to the server, such as a proxy, which this names. */
export class Unanswered extends NotYet {}

export const hasCode = (error: unknown, code: ErrorCode): error is NodebootError =>
  error instanceof NodebootError && error.code === code;

export type Handler = (error: unknown) => undefined;

/** For `.catch`: a failure that is expected gives undefined, and any other is thrown on. */
export function allow(isExpected: (error: unknown) => boolean): Handler {
  return (error) => {
    if (!isExpected(error)) throw error;
  };
}

export const allowCode = (code: ErrorCode): Handler => allow((error) => hasCode(error, code));

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The `code` of a system error, such as ENOENT. */
export function errnoOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}
