import { type FSWatcher, watch } from 'node:fs';
import { dirname } from 'node:path';
import { signatureOf } from './signature.ts';

/** Resolves when a file in one of the folders differs from how it is now, or else when the signal aborts. */
export type WatchFolders = (folders: string[], signal: AbortSignal) => Promise<void>;

/** A folder need not exist yet. What inotify cannot see, such as a change behind a link, is missed. */
export const watchFolders: WatchFolders = (folders, signal) => {
  const signature = (): string => folders.map((folder) => signatureOf(folder)).join('\n');
  const before = signature();
  const paths = new Set(folders.flatMap((folder) => [dirname(folder), folder]));
  let watchers: FSWatcher[] = [];
  return new Promise((resolve) => {
    const end = (): void => {
      for (const watcher of watchers) watcher.close();
      signal.removeEventListener('abort', end);
      resolve();
    };
    // An event may have made a folder, so each is watched anew, and before the look.
    const look = (): void => {
      const earlier = watchers;
      watchers = [...paths].flatMap((path) => watchIfAble(path, look));
      for (const watcher of earlier) watcher.close();
      if (signal.aborted || signature() !== before) end();
    };
    signal.addEventListener('abort', end);
    look();
  });
};

function watchIfAble(path: string, listener: () => void): FSWatcher[] {
  try {
    return [watch(path, listener).on('error', () => {})];
  } catch {
    return [];
  }
}
