// Reads a backup, or a snapshot of etcd by itself as `etcdctl snapshot save` and an upgrade write it. Both end with their SHA-256.
import type { Run } from '../engine/run.ts';
import { type Files, readAtMost } from '../host/files.ts';
import { withDefaults } from '../manifests/cluster.ts';
import { pinsOf } from '../pki/inspect.ts';
import { dig, parseJson } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError, allow, hasCode } from '../support/errors.ts';
import { PKI_FOLDER } from '../support/paths.ts';
import { type TarEntry, readTar } from '../support/tar.ts';
import { withHash, withoutHash } from '../support/trailing-hash.ts';
import { discard } from '../support/verified-stream.ts';
import { explainTimeout } from '../support/waiting.ts';
import * as format from './format.ts';

/** A file that is whole. `checksum` is its SHA-256. */
export interface SnapshotSource {
  isBare?: boolean;
  path: string;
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
export async function verifyFile(run: Run, path: string): Promise<Backup | BareSnapshot> {
  const { target } = run.host;
  if (!(await target.stat(path)))
    throw new NodebootError('USAGE', `${path} does not exist`, "Name a file that 'nodeboot backup' wrote.");
  const read = (await looksLikeBackup(target, path)) ? readBackup : readSnapshot;
  return run
    .timed<Backup | BareSnapshot>('verify', () => read(target, path, run.signal))
    .catch(explainTimeout('FILE_ERROR', `${path} was not read yet`));
}

/** A tar archive begins with the name of its first entry. */
export async function looksLikeBackup(files: Files, path: string): Promise<boolean> {
  const name = `${format.INDEX_ENTRY}\0`;
  return (await files.stat(path))?.type === 'file' && (await files.readBytes(path, name.length))?.toString() === name;
}

export async function readBackup(files: Files, path: string, signal: AbortSignal): Promise<Backup> {
  const texts = new Map<string, string>();
  let room = format.MAX_FILES_BYTES + format.MAX_FILE_BYTES;
  let snapshotBytes: number | undefined;
  const checksum = await eachEntry(files, path, signal, async ({ name, size, content }) => {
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
  return { ...index, record, path, checksum, snapshotBytes, files: withContent };
}

async function readSnapshot(files: Files, path: string, signal: AbortSignal): Promise<BareSnapshot> {
  const { type, size = 0, modifiedAt = 0 } = (await files.stat(path)) ?? {};
  if (type !== 'file') throw unknownFile(path);
  // bbolt's magic number follows the 16 bytes of the first page's header.
  const isDatabase = (await files.readBytes(path, 20))?.toString('hex', 16) === 'edda0ced';
  const checksum = await readChecked(files, path, signal, isDatabase ? damagedSnapshot : unknownFile, discard);
  return { isBare: true, path, checksum, createdAt: formatTime(modifiedAt), snapshotBytes: size };
}

type Reader = (parts: AsyncIterable<Buffer>) => Promise<void>;

/** Gives `read` the snapshot, and throws if the file is no longer the one that was verified. */
export async function streamSnapshot(
  { host: { target }, signal }: Run,
  { path, checksum, isBare }: SnapshotSource,
  read: Reader,
): Promise<void> {
  const found = isBare
    ? await readChecked(target, path, signal, damagedSnapshot, (database) => read(withHash(database)))
    : await eachEntry(target, path, signal, async ({ name, content }) => {
        if (name === format.SNAPSHOT_ENTRY) await read(content);
      });
  if (found !== checksum) throw invalid(`${path} has changed since it was verified`, 'Run the command again.');
}

/** A backup's index, from its first bytes alone. Undefined for any other file, and for one that cannot be read. */
export async function peekIndex(files: Files, path: string): Promise<format.BackupIndex | undefined> {
  if ((await files.lstat(path))?.type !== 'file' || !(await looksLikeBackup(files, path).catch(unreadable))) return;
  const read = async (name: string): Promise<string> => (await readEntry(files, path, name).catch(unreadable)) ?? '';
  const index = parseJson(await read(format.INDEX_ENTRY)) as format.BackupIndex;
  if (format.findDamagedField(index) !== undefined) return;
  // The first backups did not have their CA's pins in the index. The CA is among their first files.
  const ca = format.entryOf(`${index.record.cluster.certificatesDir ?? PKI_FOLDER}/ca.crt`);
  return { ...index, caPins: index.caPins ?? pinsOf(await read(ca)) };
}

const unreadable = allow((error) => hasCode(error, 'FILE_ERROR') || hasCode(error, 'DOWNLOAD_INVALID'));

async function readEntry(files: Files, path: string, wanted: string): Promise<string | undefined> {
  for await (const { name, content } of entriesOf(files.readStream(path), path))
    if (name === wanted) return (await readAtMost(content, format.MAX_FILE_BYTES)).toString();
}

const entriesOf = (archive: AsyncIterable<Buffer>, name: string): AsyncIterable<TarEntry> =>
  readTar(archive, { name, maxBytes: Infinity, maxEntries: format.MAX_FILES + 2 });

/** Gives the backup's checksum. */
function eachEntry(
  files: Files,
  path: string,
  signal: AbortSignal,
  take: (entry: TarEntry) => Promise<void>,
): Promise<string> {
  return readChecked(files, path, signal, damagedBackup, async (archive) => {
    for await (const entry of entriesOf(archive, path)) await take(entry);
  }).catch((error: Error) => Promise.reject(hasCode(error, 'DOWNLOAD_INVALID') ? damagedBackup(path) : error));
}

/** Gives `read` all of a file but its checksum, and returns the checksum. The stream fails at its end if they disagree. */
async function readChecked(
  files: Files,
  path: string,
  signal: AbortSignal,
  mismatch: (path: string) => Error,
  read: Reader,
): Promise<string> {
  let checksum = '';
  async function* parts(): AsyncIterable<Buffer> {
    for await (const part of files.readStream(path)) yield (signal.throwIfAborted(), part);
  }
  async function* checked(): AsyncIterable<Buffer> {
    checksum = (yield* withoutHash(parts(), () => mismatch(path))).toString('hex');
  }
  await read(checked());
  return checksum;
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
    "Nothing was changed. Name a file that 'nodeboot backup' or 'etcdctl snapshot save' wrote, and that has not been compressed or encrypted since.",
  );
