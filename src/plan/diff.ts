import type { Files } from '../host/files.ts';
import { NodebootError } from '../support/errors.ts';
import type { DesiredFile, FileChange } from './changes.ts';

/** The changes that make the files as desired, in the order given; none for a file that already is. */
export async function diffFiles(files: Files, desired: DesiredFile[]): Promise<FileChange[]> {
  const changes = await Promise.all(desired.map((file) => diffFile(files, file)));
  return changes.filter((change) => change !== undefined);
}

async function diffFile(files: Files, file: DesiredFile): Promise<FileChange | undefined> {
  const { path: target } = file;
  const found = await files.lstat(target);
  if (found?.type === 'folder') {
    throw new NodebootError('FILE_ERROR', `${target} is a folder, and must be a file`, 'Move that folder away.');
  }
  if ('absent' in file) return found && { action: 'remove', target };
  if ('linkTo' in file) {
    return (await files.readLink(target)) === file.linkTo ? undefined : { action: 'link', target, to: file.linkTo };
  }

  const { content, secret = false, mode = secret ? 0o600 : 0o644 } = file;
  const before = await files.read(target);
  // Hardening guides ask for 0600 on the kubelet's files, so a stricter mode is kept, and only a looser one is a change.
  const present = (await files.stat(target))?.mode ?? mode;
  const allowed = (present & mode) | (mode & 0o700);
  if (before === content && present === (present & mode)) return undefined;
  return { action: 'write', target, content, mode: allowed, secret, before };
}
