/** Works through the items, `limit` at a time. A failure is raised with `scope`, and thrown once all work has ended. */
export async function eachAtMost<T>(
  limit: number,
  items: T[],
  scope: { signal: AbortSignal; fail(error: unknown): void },
  work: (item: T) => Promise<void>,
): Promise<void> {
  const queue = items.values();
  const drain = async (): Promise<void> => {
    for (const item of queue) {
      if (scope.signal.aborted) return;
      await work(item).catch((error) => scope.fail(error));
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, drain));
  scope.signal.throwIfAborted();
}

/** Runs work when its turn comes. */
export type Limiter = <T>(work: () => Promise<T>) => Promise<T>;

export const UNLIMITED: Limiter = (work) => work();

/** Lets `limit` pieces of work run at a time, in the order of their coming. `onWaited` hears how long each one stood. */
export function createLimiter(limit: number, onWaited: (ms: number) => void): Limiter {
  const queue: (() => void)[] = [];
  let free = limit;
  return async (work) => {
    if (free > 0) {
      free--;
    } else {
      const since = performance.now();
      await new Promise<void>((resolve) => queue.push(resolve));
      onWaited(performance.now() - since);
    }
    try {
      return await work();
    } finally {
      const next = queue.shift();
      if (next) next();
      else free++;
    }
  };
}
