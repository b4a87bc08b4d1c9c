import { setMaxListeners } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { NodebootError, RetryableError, Unanswered } from './errors.ts';
import type { Reporter } from './reporter.ts';

/** What every step that waits needs. The signal's reason is a `TimedOut` at the deadline; any other is an interruption. */
export interface Waiting {
  signal: AbortSignal;
  reporter: Reporter;
}

export class TimedOut extends NodebootError {
  constructor() {
    const hint = 'Check the endpoint and the network, or allow more time with --timeout.';
    super('API_UNREACHABLE', 'The deadline passed before the cluster answered', hint);
  }
}

/** For `.catch`: replaces a `TimedOut` with an error that says what was not done by the deadline. */
export const explainTimeout =
  (code: NodebootError['code'], what: string) =>
  (error: unknown): never => {
    if (!(error instanceof TimedOut)) throw error;
    throw new NodebootError(code, `At the deadline, ${what}`, 'Allow more time with --timeout.');
  };

export const timedOut = (signal: AbortSignal): boolean => signal.reason instanceof TimedOut;

/** Runs `attempt` until it stops throwing `RetryableError`, with one line for each change of cause. */
export async function retry<T>({ signal, reporter }: Waiting, attempt: () => Promise<T>, pauseMs = 200): Promise<T> {
  let cause: RetryableError | undefined;
  const started = performance.now();
  try {
    for (;;) {
      signal.throwIfAborted();
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof RetryableError) || signal.aborted) throw error;
        if (causeOf(error) !== (cause && causeOf(cause))) reporter.step(`Waiting: ${error.message}`);
        cause = error;
      }
      // A long wait polls at a third of the pace, with jitter, so that a fleet spares a recovering API server.
      const pace = performance.now() - started > 30_000 ? 3 : 1;
      await pauseAfter(cause, pauseMs * pace * (0.75 + Math.random() / 2), signal);
    }
  } catch (error) {
    // An attempt that the deadline cut short says less than the last attempt that ended.
    throw (error instanceof TimedOut || error instanceof Unanswered) && cause ? cause : error;
  }
}

/** Sleeps for `ms`, or for as long as the server that failed has asked, with jitter so that a fleet does not return in step. */
export function pauseAfter(failure: unknown, ms: number, signal?: AbortSignal): Promise<void> {
  const asked = failure instanceof RetryableError ? failure.holdMs * (1 + Math.random() / 10) : 0;
  return sleep(Math.max(ms, Math.ceil(asked)), signal);
}

// A message that shows the time of day has not changed just because the clock has.
const causeOf = ({ message }: RetryableError): string => message.replaceAll(/\d\d:\d\d:\d\d/g, '');

/** Rejects with the signal's own reason when it aborts. */
export const sleep = (ms: number, signal?: AbortSignal): Promise<void> =>
  delay(ms, undefined, { signal }).catch((error: Error) => Promise.reject((signal?.reason as Error) ?? error));

/** Stops waiting for `work`, which goes on, when the signal aborts. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason as Error);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal?.removeEventListener('abort', abort));
  });
}

type Work<T> = (signal: AbortSignal, abort: (reason: unknown) => void) => Promise<T>;

/** Runs `work` with a signal that follows `parent`, aborts with `TimedOut` after `ms`, and aborts when `work` ends. */
export const withDeadline = <T>(parent: AbortSignal | undefined, ms: number, work: Work<T>): Promise<T> =>
  withAbort(parent, async (signal, abort) => {
    const timer = ms < 2 ** 31 ? setTimeout(() => abort(new TimedOut()), ms) : undefined;
    try {
      return await work(signal, abort);
    } finally {
      clearTimeout(timer);
    }
  });

/** Runs `work` with a signal that follows `parent`, that `work` may abort, and that aborts when `work` ends. */
export async function withAbort<T>(parent: AbortSignal | undefined, work: Work<T>): Promise<T> {
  // AbortSignal.any() would keep every child alive for as long as its parent.
  const controller = new AbortController();
  // Any number of calls may overlap under one signal.
  setMaxListeners(0, controller.signal);
  const follow = (): void => controller.abort(parent?.reason);
  if (parent?.aborted) follow();
  parent?.addEventListener('abort', follow);
  try {
    return await work(controller.signal, (reason) => controller.abort(reason));
  } finally {
    parent?.removeEventListener('abort', follow);
    controller.abort(FINISHED);
  }
}

const FINISHED = new Error('The work that this signal belonged to has ended');

/** Marks a promise that is awaited later, so that an early rejection does not count as unhandled. */
export function inBackground<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
