import { type Context, type Run, runCommand } from '../engine/run.ts';
import { NodebootError, hasCode, messageOf } from '../support/errors.ts';
import { TimedOut, pauseAfter } from '../support/waiting.ts';

export interface Watching {
  /** Begins the warning of a failure, such as "No join is approved". */
  consequence: string;
  /** After this time a round is ended, so that the next has the host's credentials as they are by then. */
  roundMs: number;
  pauseMs: number;
}

/** For a child of the daemon: runs one round after another until it is interrupted, and warns once of each cause of failure. */
export async function keepWatching(
  context: Context,
  { consequence, roundMs, pauseMs }: Watching,
  round: (run: Run) => Promise<void>,
): Promise<void> {
  for (let lastCause = ''; !context.signal?.aborted;) {
    const failure = await runCommand(context, roundMs, round).then(
      () => undefined,
      (error: unknown) => error,
    );
    if (hasCode(failure, 'INTERRUPTED') || context.signal?.aborted) return;
    if (failure && (!(failure instanceof NodebootError) || failure.code === 'CONFIG_INVALID')) throw failure as Error;
    const cause = failure && !(failure instanceof TimedOut) ? messageOf(failure) : '';
    if (cause && cause !== lastCause) context.reporter.warn(`${consequence} for now: ${cause}`, 'RETRYING');
    lastCause = cause;
    await pauseAfter(failure, pauseMs, context.signal).catch(() => {});
  }
}
