// A rollout has no overall deadline, and restarts the API server that it talks to. So each call is retried on its own.
import type { Run } from '../engine/run.ts';
import type { Api } from '../kube/api.ts';
import { confirmingRefusals } from '../kube/forbidden.ts';
import { retry, withDeadline } from '../support/waiting.ts';

export type Calls<T> = (api: Api, signal: AbortSignal) => Promise<T>;

/** Repeats the calls until the API server has answered them. */
export type Caller = <T>(calls: Calls<T>) => Promise<T>;

/** How long calls are retried where no rollout's timeout applies. */
export const API_WAIT_MS = 60_000;

/** Added to a node's own timeout: the time for its undo and its report. */
export const SLACK_MS = 180_000;

export function callerOf({ signal: outer, reporter }: Run, api: Api, waitMs = API_WAIT_MS): Caller {
  let waiting = 0;
  return async (calls) => {
    // The calls for a hundred nodes wait for the same reason, so only the first says why.
    const told = waiting++ === 0 ? reporter : { ...reporter, step: (line: string) => reporter.debug(line) };
    try {
      return await withDeadline(outer, waitMs, (signal) =>
        retry({ signal, reporter: told }, () => calls(confirmingRefusals(api), signal), 500),
      );
    } finally {
      waiting--;
    }
  };
}
