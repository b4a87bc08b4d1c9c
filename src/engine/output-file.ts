import { dirname } from 'node:path';
import type { Files } from '../host/files.ts';
import { NodebootError } from '../support/errors.ts';
import type { Run } from './run.ts';

/** A command replaces an earlier file of its own kind, and nothing else. */
export async function requireOutputFile(
  { host: { target } }: Run,
  path: string,
  kind: string,
  isOfKind: (files: Files, path: string) => Promise<boolean>,
): Promise<void> {
  if ((await target.stat(dirname(path)))?.type !== 'folder')
    throw new NodebootError('FILE_ERROR', `The folder ${dirname(path)} does not exist`, 'Make it, or name another.');
  const found = await target.lstat(path);
  // An empty file is what mktemp makes.
  if (!found || (found.type === 'file' && (found.size === 0 || (await isOfKind(target, path))))) return;
  const what =
    found.type === 'file' ? `is not a ${kind}` : `is ${found.type === 'other' ? 'a device' : `a ${found.type}`}`;
  throw new NodebootError('FILE_ERROR', `${path} ${what}, and is not replaced`, 'Name a file that does not exist yet.');
}
