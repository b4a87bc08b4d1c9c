// The changes of files, which are the only ones that the engine makes itself. Many kinds consist of them.
import { dirname, resolve } from 'node:path';
import type { Files } from '../host/files.ts';
import { checksumOf } from '../support/checksum.ts';
import { NodebootError } from '../support/errors.ts';
import { PRIVATE_FOLDERS } from '../support/paths.ts';
import type { Change, FileChange, JournalEntry } from './resource.ts';

/** A file as it should be. Its mode is 0644 by default, and 0600 for a secret, whose content is never shown. */
export type DesiredFile =
  | { path: string; content: string; mode?: number; secret?: boolean }
  | { path: string; linkTo: string }
  | { path: string; absent: true };

type Write = FileChange & { action: 'write' };

export const isFileChange = (change: Change): change is FileChange =>
  ['write', 'link', 'remove', 'make-folder'].includes(change.action);

/** The change that makes a file as desired; none if it already is. */
export async function diffFile(files: Files, file: DesiredFile): Promise<FileChange[]> {
  const { path: target } = file;
  if ('absent' in file) {
    return (await files.lstat(target)) ? [{ action: 'remove', target, entries: await entriesFor(files, target) }] : [];
  }
  if ('linkTo' in file) {
    const { linkTo: to } = file;
    if ((await files.readLink(target)) === to) return [];
    return [{ action: 'link', target, to, note: `to ${to}`, entries: await entriesFor(files, target, `-> ${to}`) }];
  }
  const { content, secret = false, mode = secret ? 0o600 : 0o644 } = file;
  const found = await files.stat(target);
  const before = found?.type === 'file' ? await files.read(target) : undefined;
  if (found && before === content && found.mode === (found.mode & mode)) return [];
  const change = { ...(await planWrite(files, target, mode, content)), before };
  return [secret || before === content ? change : { ...change, diff: { before, after: content } }];
}

/** The write of a file that no dry run shows. Without `content`, that is made when the change is applied. */
export async function planWrite(files: Files, target: string, wanted: number, content?: string): Promise<Write> {
  // Hardening guides ask for 0600 on the kubelet's files, so a stricter mode is kept, and only a looser one is a change.
  const mode = (((await files.stat(target))?.mode ?? wanted) & wanted) | (wanted & 0o700);
  const note = `(mode 0${mode.toString(8)}${wanted === 0o600 ? '; secret, not shown' : ''})`;
  return { action: 'write', target, content, mode, note, entries: await entriesFor(files, target, content) };
}

async function entriesFor(files: Files, target: string, content?: string): Promise<JournalEntry[]> {
  const found = await files.lstat(target);
  if (found?.type === 'folder') {
    throw new NodebootError('FILE_ERROR', `${target} is a folder, and must be a file`, 'Move that folder away.');
  }
  const written = content === undefined ? [] : [checksumOf(content)];
  return [...(await missingFolders(files, dirname(target))), { kind: 'file', target, existed: !!found, written }];
}

/** The folders to make so that this one exists, outermost first. */
export async function missingFolders(files: Files, folder: string): Promise<JournalEntry[]> {
  if (folder === '/' || (await files.stat(folder))) return [];
  const to = await files.readLink(folder);
  if (to === undefined) return [...(await missingFolders(files, dirname(folder))), { kind: 'folder', target: folder }];
  // An image has no disks to mount.
  if (files.root !== '/') return missingFolders(files, resolve(dirname(folder), to));
  const hint = 'Mount the disk that it leads to, or make that folder.';
  throw new NodebootError('FILE_ERROR', `${folder} is a link to ${to}, which does not exist`, hint);
}

export async function changeFile(files: Files, change: FileChange, content = ''): Promise<void> {
  const { target } = change;
  for (const { target: folder } of change.entries?.filter(({ kind }) => kind === 'folder') ?? []) {
    const own = change.action === 'make-folder' && folder === target ? change.mode : undefined;
    await files.makeFolder(folder, own ?? (PRIVATE_FOLDERS.includes(folder) ? 0o700 : 0o755));
  }
  if (change.action === 'write') await files.write(target, content, change.mode);
  else if (change.action === 'link') await files.link(target, change.to);
  else if (change.action === 'remove') await files.remove(target);
}

/** Removes a folder if it is empty. A link in its place is somebody's way to another disk, and stays. */
export const removeEmptyFolder = async (files: Files, path: string): Promise<boolean> =>
  (await files.lstat(path))?.type === 'folder' && files.remove(path);

export const textAt = (files: DesiredFile[], path: string): string | undefined =>
  files.filter((file) => 'content' in file).find((file) => file.path === path)?.content;
