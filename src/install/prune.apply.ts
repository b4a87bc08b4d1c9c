import { missingFolders, removeEmptyFolder } from '../engine/files.ts';
import { readGenerations } from '../engine/generations.ts';
import { JOURNAL } from '../engine/journal.ts';
import type { Session } from '../engine/session.ts';
import type { Files } from '../host/files.ts';
import { messageOf } from '../support/errors.ts';
import { SOFTWARE } from './software.ts';
import { readOwnLinks, readStored } from './store.observe.ts';
import { STORES, draftsOf, folderOf, releaseOfFile, storeOf } from './store.ts';

const PREPARATIONS = ['download', 'unpack', 'label', 'import'];

/** No journal covers downloads. So however `work` ends, a release that no link or generation leads to is removed. */
export async function withStore<T>(session: Session, work: () => Promise<T>): Promise<T> {
  const { host, result, reporter } = session;
  const made = (await Promise.all(STORES.map((store) => missingFolders(host.target, store)))).flat();
  const earlier = result.changes.length;
  try {
    return await work();
  } catch (error) {
    const lasting = result.changes.slice(earlier).filter(({ action }) => !PREPARATIONS.includes(action));
    if (lasting.length === 0)
      Object.assign(result, { changes: result.changes.slice(0, earlier), changed: earlier > 0 });
    throw error;
  } finally {
    const folders = made.map(({ target }) => target).sort((a, b) => b.length - a.length);
    const perform = (): Promise<void> => prune(host.target, folders);
    await session
      .perform([{ action: 'prune', target: 'releases', hidden: true, isCleanup: true, perform }])
      .catch((error: unknown) =>
        reporter.warn(`Releases that are not in use may be left. ${messageOf(error)}`, 'LEFT_OVER'),
      );
  }
}

async function prune(files: Files, made: string[]): Promise<void> {
  // A tree can be removed only where /proc shows the mounts, which in a chroot it may not.
  for (const drafts of STORES.map(draftsOf)) if (!(await files.remove(drafts))) await files.removeTree(drafts);
  // A journal's backups may be the only links to a release.
  for (const journal of Object.values(JOURNAL)) if (await files.lstat(journal)) return;
  const earlier = (await readGenerations(files)).flatMap((generation) => generation.files);
  const kept = earlier.flatMap((file) => releaseOfFile(file) ?? []);
  for (const name of SOFTWARE) {
    const used = [...kept.filter((release) => release.name === name), ...(await readOwnLinks(files, name))];
    const parent = `${storeOf(name)}/${name}`;
    for (const version of await files.list(parent)) {
      if (!/^\d+\.\d+\.\d/.test(version) || used.some((release) => release.version === version)) continue;
      if ((await readStored(files, { name, version })).replaced.length === 0)
        await removeRelease(files, folderOf({ name, version }), draftsOf(storeOf(name)));
    }
    await removeEmptyFolder(files, parent);
  }
  for (const folder of made) await removeEmptyFolder(files, folder);
}

/** By way of a rename, so that the store never holds half a release. */
async function removeRelease(files: Files, folder: string, doomed: string): Promise<void> {
  await files.rename(folder, doomed);
  await files.removeTree(doomed);
}
