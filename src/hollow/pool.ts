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
