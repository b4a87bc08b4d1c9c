import { NodebootError } from '../support/errors.ts';
import { pauseAfter, timedOut, withDeadline } from '../support/waiting.ts';
import { type Api, ApiBusy, badReply, hasStatus } from './api.ts';
import type { Metadata } from './objects.ts';

interface Stored {
  metadata?: Metadata;
}

export interface Follower<T> {
  /** Everything that there is: at the start, and again whenever events were missed. */
  replace(objects: T[]): void;
  update(object: T): void;
  remove(object: T): void;
}

export interface Source<T> {
  /** A collection's path, with its selectors. */
  path: string;
  /** Given for a collection that may be large. It is then read in pages, and only what passes is held. */
  keep?: (object: T) => boolean;
}

/** Lists and watches a collection until the signal aborts, resuming after every failure of the server or the network. */
export async function follow<T extends Stored>(
  api: Api,
  { path, keep }: Source<T>,
  follower: Follower<T>,
  signal: AbortSignal,
): Promise<void> {
  // As in a kubelet, a small list comes from the server's cache: any state at first, and never an older one later.
  let version = '0';
  let current = false;

  async function relist(): Promise<void> {
    const listed = keep
      ? await listAll(api, path, keep, signal)
      : await listPage<T>(api, withQuery(path, `resourceVersion=${version}`), signal);
    version = listed.metadata?.resourceVersion ?? '';
    current = true;
    follower.replace(listed.items);
  }

  async function watch(): Promise<void> {
    const seconds = Math.round(300 * (1 + Math.random()));
    const query = `watch=true&allowWatchBookmarks=true&timeoutSeconds=${seconds}&resourceVersion=${version}`;
    await withDeadline(signal, (seconds + 30) * 1000, async (signal) => {
      try {
        for await (const { type, object } of api.watch<T>(withQuery(path, query), signal)) {
          version = object.metadata?.resourceVersion ?? version;
          if (type === 'BOOKMARK' || keep?.(object) === false) continue;
          if (type === 'DELETED') follower.remove(slim(object));
          else follower.update(slim(object));
        }
      } catch (error) {
        if (!timedOut(signal)) throw error;
      }
    });
  }

  for (let failures = 0; !signal.aborted; failures++) {
    const started = performance.now();
    let failure: unknown;
    try {
      if (!current) await relist();
      await watch();
      if (performance.now() - started > 1000) failures = -1;
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof NodebootError)) throw error;
      failure = error;
      // 410 says that the version is too old for this server, and 504 that it is too new.
      if (hasStatus(error, 410) || (error instanceof ApiBusy && error.status === 504)) {
        if (!current) version = '';
        current = false;
        // The server is back, so the long pauses of an outage are over.
        if (hasStatus(error, 410)) failures = Math.min(failures, 2);
      }
      if (performance.now() - started > 60_000) failures = 0;
    }
    if (failures >= 0) await pauseAfter(failure, backoffMs(failures, 400, 15_000), signal).catch(() => {});
  }
}

/** A pause that doubles with each failure up to `maxMs`, and is spread so that a fleet does not return in step. */
export const backoffMs = (failures: number, firstMs: number, maxMs: number): number =>
  Math.min(firstMs * 2 ** failures, maxMs) * (0.5 + Math.random() / 2);

interface List<T> {
  metadata?: { resourceVersion?: string; continue?: string };
  items: T[];
}

/** The objects of a collection that pass `keep`, read in pages. */
export async function listAll<T extends Stored>(
  api: Api,
  path: string,
  keep: (object: T) => boolean,
  signal: AbortSignal,
): Promise<List<T>> {
  const items: T[] = [];
  for (let next = ''; ;) {
    const page = await listPage<T>(api, withQuery(path, `limit=500${next}`), signal);
    for (const item of page.items) if (keep(item)) items.push(item);
    if (!page.metadata?.continue) return { metadata: page.metadata, items };
    next = `&continue=${encodeURIComponent(page.metadata.continue)}`;
  }
}

async function listPage<T extends Stored>(api: Api, path: string, signal: AbortSignal): Promise<List<T>> {
  const { metadata, items } = await api.call<List<T>>('GET', path, { signal, isList: true });
  if (!Array.isArray(items)) throw badReply(api.server, 'sent a list without items');
  return { metadata, items: items.map(slim) };
}

/** Drops the record of field managers, which is half of an object's size. */
export function slim<T extends Stored>(object: T): T {
  if (object.metadata) Object.assign(object.metadata, { managedFields: undefined });
  return object;
}

/** Whether `a` is an earlier state than `b`. A reply to a write and the watch may arrive in either order. */
export const isOlder = (a: Stored, b: Stored | undefined): boolean =>
  Number(a.metadata?.resourceVersion) < Number(b?.metadata?.resourceVersion);

const withQuery = (path: string, query: string): string => `${path}${path.includes('?') ? '&' : '?'}${query}`;
