// A rollout has no deadline as a whole, and restarts the very API server that it talks to.
import { type Api, hasStatus } from '../kube/api.ts';
import { retryWhileStarting } from './retry.ts';
import type { Run } from '../engine/run.ts';
import { withDeadline } from '../support/waiting.ts';

export type Calls<T> = (api: Api, signal: AbortSignal) => Promise<T>;

/** Repeats the calls until the API server has answered them. */
export type Caller = <T>(calls: Calls<T>) => Promise<T>;

/** Beyond a node's own deadline: for its undo, and for its report. */
export const SLACK_MS = 180_000;

export function callerOf({ signal: outer, reporter }: Run, api: Api, waitMs: number): Caller {
  let waiting = 0;
  return async (calls) => {
    // A hundred nodes' calls wait for the same reason.
    const told = waiting++ === 0 ? reporter : { ...reporter, step: (line: string) => reporter.debug(line) };
    try {
      return await withDeadline(outer, waitMs, (signal) =>
        retryWhileStarting({ signal, reporter: told }, () => calls(api, signal)),
      );
    } finally {
      waiting--;
    }
  };
}

/** For calls that read an object and write it back. They begin again if somebody has written it in between. */
export const rewriting = <T>(call: Caller, calls: Calls<T>): Promise<T> =>
  call(async function attempt(api, signal): Promise<T> {
    return calls(api, signal).catch((error: Error) =>
      hasStatus(error, 409) ? attempt(api, signal) : Promise.reject(error),
    );
  });
