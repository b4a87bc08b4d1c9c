import { dirname } from 'node:path';
import * as z from 'zod/mini';
import { draftPathOf } from '../../host/files.ts';
import { checksumOf } from '../../support/checksum.ts';
import { REPLACED_FOLDER } from '../../support/paths.ts';
import { type DesiredFile, diffFile, removeEmptyFolder } from '../files.ts';
import { backupPathOf } from '../journal.ts';
import type { FileChange, Kind, Resource, Step, View } from '../resource.ts';

export type FileResource = Resource &
  DesiredFile & {
    /** Of the file as nodeboot last wrote it. One that has been edited since is copied before it is replaced. */
    checksum?: string;
    /** It is nodeboot's own bookkeeping. */
    hidden?: boolean;
  };

export const kind: Kind<FileResource, FileChange> = {
  scope: 'file',
  async compare(file, view) {
    const [change] = await diffFile(view.host.target, file);
    if (!change) return [];
    const before = change.action === 'write' && change.before !== change.content ? change.before : undefined;
    // A killed run has already stored the checksums of files that it did not get to write.
    const isOwn = view.entry('file', file.path) && !view.entry('file', REPLACED_FOLDER + file.path);
    const isEdited = before !== undefined && file.checksum && file.checksum !== checksumOf(before) && !isOwn;
    return [...(isEdited ? await planCopy(view, file.path, before) : []), { ...change, hidden: file.hidden }];
  },
  apply: (_, changes, step) => writeWithCopies(changes, step),

  async remove({ path, ...file }: FileResource, { host: { target } }) {
    const found = await target.lstat(path);
    if ('content' in file) {
      const write = (): Promise<void> => target.write(path, file.content, found?.mode ?? 0o644);
      return [{ action: 'write', target: path, perform: write }];
    }
    const perform = async (): Promise<void> => {
      await target.removeTree(path);
      if (path.includes('.service.d/')) await removeEmptyFolder(target, dirname(path));
    };
    return found ? [{ action: 'remove', target: path, perform }] : [];
  },

  entrySchema: () => z.object({ existed: z.boolean(), written: z.optional(z.array(z.string())) }),
  undo: ({ target: path, existed }, { host: { target } }, journalId) => ({
    async restore() {
      await target.remove(draftPathOf(path));
      const backup = backupPathOf(journalId, path);
      if (await target.lstat(backup)) await target.rename(backup, path);
      else if (!existed) await target.remove(path);
    },
  }),
};

/** Keeps an edited file. Only the latest copy is kept here, since another tool may write it back for ever. */
export async function planCopy({ host }: View, path: string, content: string): Promise<FileChange[]> {
  const changes = await diffFile(host.target, { path: REPLACED_FOLDER + path, content, secret: true });
  return changes.map((change) => ({ ...change, hidden: true }));
}

/** `made` is the content of the writes that were planned without theirs. */
export async function writeWithCopies(changes: FileChange[], { write, reporter }: Step, made?: string): Promise<void> {
  for (const change of changes) {
    await write(change, change.action === 'write' && change.content === undefined ? made : undefined);
    if (!change.target.startsWith(`${REPLACED_FOLDER}/`)) continue;
    const path = change.target.slice(REPLACED_FOLDER.length);
    reporter.warn(`${path} was changed by hand, and is replaced. It is kept as ${change.target}`, 'FILE_REPLACED');
  }
}
