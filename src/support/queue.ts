export interface Queue {
  /** Runs a step when those before it have ended. */
  add<T>(step: () => Promise<T>): Promise<T>;
  /** Waits for the step that is under way. Every later one rejects with `reason`, and does not run. */
  close(reason: unknown): Promise<unknown>;
}

export function createQueue(): Queue {
  const closing = new AbortController();
  let last: Promise<unknown> = Promise.resolve();
  return {
    add(step) {
      const outcome = last.then(() => (closing.signal.throwIfAborted(), step()));
      last = outcome.catch(() => {});
      return outcome;
    },
    close: (reason) => (closing.abort(reason), last),
  };
}
