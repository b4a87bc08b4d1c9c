// A snapshot of etcd by itself, as `etcdctl snapshot save` and an upgrade write it: the database, and then its SHA-256.
import type { Files } from '../host/files.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { withHash, withoutHash } from '../support/trailing-hash.ts';

/** A snapshot that is whole. */
export interface BareSnapshot {
  isBare: true;
  path: string;
  checksum: string;
  /** The file's time, since a snapshot does not record its own. */
  createdAt: string;
  snapshotBytes: number;
}

/** Reads all of it, and throws unless it is as it was written. */
export async function readSnapshot(files: Files, path: string, signal: AbortSignal): Promise<BareSnapshot> {
  const { type, size = 0, modifiedAt = 0 } = (await files.stat(path)) ?? {};
  if (type !== 'file') throw unknownFile(path);
  const mismatch = (await isDatabase(files, path)) ? damaged : unknownFile;
  const parts = withoutHash(partsOf(files, path, signal), () => mismatch(path));
  let next = await parts.next();
  while (!next.done) next = await parts.next();
  const checksum = next.value.toString('hex');
  return { isBare: true, path, checksum, createdAt: formatTime(modifiedAt), snapshotBytes: size };
}

/** Copies it, and gives the checksum that it has now. */
export async function copySnapshot(files: Files, path: string, to: string, signal: AbortSignal): Promise<string> {
  let checksum = '';
  async function* database(): AsyncIterable<Buffer> {
    checksum = (yield* withoutHash(partsOf(files, path, signal), () => damaged(path))).toString('hex');
  }
  await files.writeStream(to, withHash(database()), 0o600);
  return checksum;
}

export async function* partsOf(files: Files, path: string, signal: AbortSignal): AsyncIterable<Buffer> {
  for await (const part of files.readStream(path)) yield (signal.throwIfAborted(), part);
}

/** bbolt's magic number follows the 16 bytes of the first page's header. */
const isDatabase = async (files: Files, path: string): Promise<boolean> =>
  (await files.readBytes(path, 20))?.toString('hex', 16) === 'edda0ced';

const damaged = (path: string): Error =>
  new NodebootError(
    'BACKUP_INVALID',
    `${path} is a database of etcd's that does not end with its checksum`,
    "Nothing was changed. It is a snapshot that is cut off or altered, or a copy of a member's own file. Copy the snapshot again.",
  );

const unknownFile = (path: string): Error =>
  new NodebootError(
    'BACKUP_INVALID',
    `${path} is neither a backup of nodeboot's nor a snapshot of etcd, or its beginning is damaged`,
    "Nothing was changed. Name a file that 'nodeboot backup' or 'etcdctl snapshot save' wrote, and that has not been compressed or encrypted since.",
  );
