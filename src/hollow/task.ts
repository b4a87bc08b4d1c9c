import { backoffMs } from '../kube/follow.ts';
import { NodebootError } from '../support/errors.ts';
import { pauseAfter, withAbort } from '../support/waiting.ts';

/** What ties background work to its node: the signal that ends it, and where a bug in it is raised. */
export interface Scope {
  signal: AbortSignal;
  fail(error: unknown): void;
}

/**
 * Gives a function that asks for `work` to be done soon. One run goes on at a time, asking during a run brings one more,
 * and a run that the cluster fails is repeated after a pause. The API client has counted that failure already.
 */
export function backgroundTask(scope: Scope, work: () => Promise<void>): () => void {
  let busy = false;
  let wanted = false;

  async function drain(): Promise<void> {
    for (let failures = 0; wanted && !scope.signal.aborted;) {
      wanted = false;
      try {
        await work();
        failures = 0;
      } catch (error) {
        if (!(error instanceof NodebootError)) throw error;
        wanted = true;
        await pauseAfter(error, backoffMs(failures++, 400, 7000), scope.signal);
      }
    }
    busy = false;
  }

  return () => {
    wanted = true;
    if (busy) return;
    busy = true;
    queueMicrotask(() => void drain().catch((error) => scope.signal.aborted || scope.fail(error)));
  };
}

/** Runs `work` in a scope that ends with `parent`, at its first failure, or when `work` does. */
export const withScope = <T>(parent: AbortSignal | undefined, work: (scope: Scope) => Promise<T>): Promise<T> =>
  withAbort(parent, (signal, fail) => work({ signal, fail }));
