import { withDefaults } from '../manifests/cluster.ts';
import { type Files, readAtMost } from '../host/files.ts';
import { type TarEntry, readTar } from '../support/tar.ts';
import { dig, parseJson } from '../support/data.ts';
import { NodebootError, hasCode } from '../support/errors.ts';
import { withoutHash } from '../support/trailing-hash.ts';
import * as format from './format.ts';
import { type BareSnapshot, copySnapshot, partsOf } from './snapshot.ts';

/** A backup that is whole. */
export interface Backup extends format.BackupIndex {
  isBare?: undefined;
  path: string;
  /** Its SHA-256. */
  checksum: string;
  files: format.FileWithContent[];
  snapshotBytes?: number;
}

const invalid = (message: string, hint = 'Nothing was changed. Copy it again, or take another backup.'): Error =>
  new NodebootError('BACKUP_INVALID', message, hint);

const damaged = (path: string): Error => invalid(`${path} is cut off or altered: it does not match its checksum`);

/** Reads all of it, and throws unless it is as it was written. */
export async function readBackup(files: Files, path: string, signal: AbortSignal): Promise<Backup> {
  const texts = new Map<string, string>();
  let [room, snapshotBytes]: [number, number?] = [format.MAX_FILES_BYTES + format.MAX_FILE_BYTES];
  const checksum = await eachEntry(files, path, signal, async ({ name, size, content }) => {
    if (name === format.SNAPSHOT_ENTRY) return void (snapshotBytes = size);
    if ((room -= size) < 0) throw invalid(`${path} holds more files than a backup can`);
    texts.set(name, (await readAtMost(content, Infinity)).toString());
  });

  const stored = parseJson(texts.get(format.INDEX_ENTRY) ?? '');
  const version = dig(stored, 'version');
  if (typeof version === 'number' && version > format.BACKUP_VERSION)
    throw invalid(`${path} has the format ${version}, from a newer nodeboot`, 'Use that newer nodeboot.');
  const [issue] = format.indexSchema(stored).safeParse(stored).error?.issues ?? [];
  if (issue) throw invalid(`${path} has a ${format.INDEX_ENTRY} that is damaged at ${issue.path.join('.')}`);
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

/** Copies the snapshot out, and throws if the file is no longer the one that was read. */
export async function extractSnapshot(
  files: Files,
  { path, checksum, isBare }: Pick<Backup | BareSnapshot, 'path' | 'checksum' | 'isBare'>,
  to: string,
  signal: AbortSignal,
): Promise<void> {
  const found = isBare
    ? await copySnapshot(files, path, to, signal)
    : await eachEntry(files, path, signal, async ({ name, content }) => {
        if (name === format.SNAPSHOT_ENTRY) await files.writeStream(to, content, 0o600);
      });
  if (found !== checksum) throw invalid(`${path} has changed since it was verified`, 'Run the command again.');
}

/** Gives the checksum, once it has been found to match. */
async function eachEntry(
  files: Files,
  path: string,
  signal: AbortSignal,
  take: (entry: TarEntry) => Promise<void>,
): Promise<string> {
  let checksum = '';
  async function* archive(): AsyncIterable<Buffer> {
    checksum = (yield* withoutHash(partsOf(files, path, signal), () => damaged(path))).toString('hex');
  }
  try {
    for await (const entry of readTar(archive(), { name: path, maxBytes: Infinity, maxEntries: format.MAX_FILES + 2 }))
      await take(entry);
  } catch (error) {
    throw hasCode(error, 'DOWNLOAD_INVALID') ? damaged(path) : error;
  }
  return checksum;
}
