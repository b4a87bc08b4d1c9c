// Reads a backup, or a snapshot of etcd by itself as `etcdctl snapshot save` and an upgrade write it. Both end with their SHA-256.
import type { Run } from '../engine/run.ts';
import { readAtMost } from '../host/files.ts';
import { withDefaults } from '../manifests/cluster.ts';
import { dig, parseJson } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError, hasCode } from '../support/errors.ts';
import { withHead } from '../support/stream-head.ts';
import type { TarEntry } from '../support/tar.ts';
import { HASH_BYTES, withHash, withoutHash } from '../support/trailing-hash.ts';
import { explainTimeout } from '../support/waiting.ts';
import { HEAD_BYTES, isEncrypted } from './age/header.ts';
import * as format from './format.ts';
import { labelIn } from './label.ts';
import { type GivenSource, type Source, findSource } from './source.observe.ts';

/** A file that is whole. `checksum` is its SHA-256, which encryption does not change. */
export interface SnapshotSource extends Source {
  isBare?: boolean;
  isEncrypted: boolean;
  checksum: string;
  createdAt: string;
}

export interface Backup extends format.BackupContents, SnapshotSource {
  isBare?: false;
  snapshotBytes?: number;
}

/** `createdAt` is the file's time, since a snapshot does not record its own. */
export interface BareSnapshot extends SnapshotSource {
  isBare: true;
  snapshotBytes: number;
}

/** Reads all of a backup or of a snapshot, and throws unless it is as it was written. */
export async function verifyFile(run: Run, given: GivenSource): Promise<Backup | BareSnapshot> {
  const source = await findSource(run, given);
  const { path } = source;
  const verify = (): Promise<Backup | BareSnapshot> =>
    withPlain(run, source, async (head, parts, isEncrypted) => {
      if (head.length === 0) throw invalid(`${path} is empty`);
      const found = format.isArchive(head) ? await readBackup(parts, path) : await readSnapshot(head, parts, source);
      return { ...found, ...source, isEncrypted };
    });
  return run.timed('verify', verify).catch(explainTimeout('FILE_ERROR', `${path} was not read yet`));
}

type Parts = AsyncIterable<Buffer>;
type Contents<T> = Omit<T, keyof Source | 'isEncrypted'>;

/** Gives `use` the source's first bytes and all of them, decrypted if need be. */
function withPlain<T>(
  run: Run,
  source: Source,
  use: (head: Buffer, parts: Parts, isEncrypted: boolean) => Promise<T>,
): Promise<T> {
  const { path, identities } = source;
  async function* parts(): Parts {
    for await (const part of source.read(run)) yield (run.signal.throwIfAborted(), part);
  }
  return withHead(parts(), HEAD_BYTES, async (head, whole) => {
    if (!isEncrypted(head)) return use(head, whole, false);
    const errors = {
      locked: () => locked(source, head),
      damaged: () => invalid(`${path} is cut off or altered: it does not decrypt`),
    };
    if (!identities) throw errors.locked();
    const { decrypt } = await import('./age/cipher.ts');
    return withHead(decrypt(head, whole, identities.keys(), errors), HEAD_BYTES, (...plain) => use(...plain, true));
  });
}

export async function readBackup(parts: Parts, path: string): Promise<Contents<Backup>> {
  const texts = new Map<string, string>();
  let room = format.MAX_FILES_BYTES + format.MAX_FILE_BYTES;
  let snapshotBytes: number | undefined;
  const checksum = await eachEntry(parts, path, async ({ name, size, content }) => {
    if (name === format.SNAPSHOT_ENTRY) return void (snapshotBytes = size);
    if ((room -= size) < 0) throw invalid(`${path} holds more files than a backup can`);
    texts.set(name, (await readAtMost(content, Infinity)).toString());
  });

  const stored = parseJson(texts.get(format.INDEX_ENTRY) ?? '');
  const version = dig(stored, 'version');
  if (typeof version === 'number' && version > format.BACKUP_VERSION)
    throw invalid(`${path} has the format ${version}, from a newer nodeboot`, 'Use that newer nodeboot.');
  const field = format.findDamagedField(stored);
  if (field !== undefined) throw invalid(`${path} has a ${format.INDEX_ENTRY} that is damaged at ${field}`);
  const index = stored as format.BackupIndex;
  const lacks = (name: string): never => {
    throw invalid(`${path} lacks ${name}`);
  };
  const record = { ...index.record, cluster: withDefaults(index.record.cluster, '') };
  if (record.cluster.etcd.local && snapshotBytes === undefined) lacks(format.SNAPSHOT_ENTRY);
  const withContent = index.files.map((file) => ({
    ...file,
    content: texts.get(format.entryOf(file.path)) ?? lacks(file.path),
  }));
  return { ...index, record, checksum, snapshotBytes, files: withContent };
}

async function readSnapshot(
  head: Buffer,
  parts: Parts,
  { path, modifiedAt = 0 }: Source,
): Promise<Contents<BareSnapshot>> {
  // bbolt's magic number follows the 16 bytes of the first page's header.
  const isDatabase = head.toString('hex', 16, 20) === 'edda0ced';
  let snapshotBytes = HASH_BYTES;
  const checksum = await readChecked(parts, path, isDatabase ? damagedSnapshot : unknownFile, async (database) => {
    for await (const part of database) snapshotBytes += part.length;
  });
  return { isBare: true, checksum, createdAt: formatTime(modifiedAt), snapshotBytes };
}

type Reader = (parts: Parts) => Promise<void>;

/** Gives `read` the snapshot, and throws if the file is no longer the one that was verified. */
export async function streamSnapshot(run: Run, source: SnapshotSource, read: Reader): Promise<void> {
  const { path, checksum, isBare } = source;
  const found = await withPlain(run, source, (_, parts) =>
    isBare
      ? readChecked(parts, path, damagedSnapshot, (database) => read(withHash(database)))
      : eachEntry(parts, path, async ({ name, content }) => {
          if (name === format.SNAPSHOT_ENTRY) await read(content);
        }),
  );
  if (found !== checksum) throw invalid(`${path} has changed since it was verified`, 'Run the command again.');
}

/** Gives the backup's checksum. */
function eachEntry(parts: Parts, path: string, take: (entry: TarEntry) => Promise<void>): Promise<string> {
  return readChecked(parts, path, damagedBackup, async (archive) => {
    for await (const entry of format.entriesOf(archive, path)) await take(entry);
  }).catch((error: Error) => Promise.reject(hasCode(error, 'DOWNLOAD_INVALID') ? damagedBackup(path) : error));
}

/** Gives `read` all of a file but its checksum, and returns the checksum. The stream fails at its end if they disagree. */
async function readChecked(
  parts: Parts,
  path: string,
  mismatch: (path: string) => Error,
  read: Reader,
): Promise<string> {
  let checksum = '';
  async function* checked(): Parts {
    checksum = (yield* withoutHash(parts, () => mismatch(path))).toString('hex');
  }
  await read(checked());
  return checksum;
}

function locked({ path, identities }: Source, head: Buffer): Error {
  const label = labelIn(head);
  const origin = label ? ` Its header says that it was taken at ${label.createdAt} on ${label.nodeName}.` : '';
  return new NodebootError(
    'BACKUP_ENCRYPTED',
    `${path} is encrypted${identities ? `, and no key in ${identities.path} opens it` : ''}`,
    `Give --identity a file with the secret key for one of the public keys that it was encrypted to.${origin}`,
  );
}

const invalid = (message: string, hint = 'Nothing was changed. Copy it again, or take another backup.'): Error =>
  new NodebootError('BACKUP_INVALID', message, hint);

const damagedBackup = (path: string): Error => invalid(`${path} is cut off or altered: it does not match its checksum`);

const damagedSnapshot = (path: string): Error =>
  invalid(
    `${path} is a database of etcd's that does not end with its checksum`,
    "Nothing was changed. It is a snapshot that is cut off or altered, or a copy of a member's own file. Copy the snapshot again.",
  );

const unknownFile = (path: string): Error =>
  invalid(
    `${path} is neither a backup of nodeboot's nor a snapshot of etcd, or its beginning is damaged`,
    "Nothing was changed. Name a file that 'nodeboot backup' or 'etcdctl snapshot save' wrote, and that has not been compressed since, or encrypted other than by 'age' without --armor.",
  );
