import type { Life } from './chore.ts';

/** Works through the items, `limit` at a time. A failure is raised with `life`, and thrown once all work has ended. */
export async function eachAtMost<T>(
  limit: number,
  items: T[],
  life: Life,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const queue = items.values();
  const drain = async (): Promise<void> => {
    for (const item of queue) {
      if (life.signal.aborted) return;
      await work(item).catch((error) => life.fail(error));
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, drain));
  life.signal.throwIfAborted();
}

/** Runs work when its turn comes. */
export type Gate = <T>(work: () => Promise<T>) => Promise<T>;

export const OPEN_GATE: Gate = (work) => work();

/** Lets `limit` pieces of work run at a time, in the order of their coming. `onWaited` hears how long each one stood. */
export function createGate(limit: number, onWaited: (ms: number) => void): Gate {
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
