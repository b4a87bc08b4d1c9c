import { EXIT_CODES, type ErrorCode } from './error-codes.ts';

/** An expected failure: what was found and where, and in `hint` the command or line that fixes it. Any other error is a bug. */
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

/** A failure that time may fix. `retry` reports it and tries again, and throws it only at the deadline. No other error is retried. */
export class RetryableError extends NodebootError {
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

/** Time ran out while waiting for a proxy or a credential plugin. The message names it, and not the server. */
export class Unanswered extends RetryableError {}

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
