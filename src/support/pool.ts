import pMap from 'p-map';

/** Works through the items, `limit` at a time. A failure is raised with `scope`, and thrown once all work has ended. */
export async function eachAtMost<T>(
  limit: number,
  items: T[],
  scope: { signal: AbortSignal; fail(error: unknown): void },
  work: (item: T) => Promise<void>,
): Promise<void> {
  const attempt = async (item: T): Promise<void> => {
    if (!scope.signal.aborted) await work(item).catch((error) => scope.fail(error));
  };
  await pMap(items, attempt, { concurrency: limit });
  scope.signal.throwIfAborted();
}
