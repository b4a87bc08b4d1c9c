// Whose a backup is. Only a sound backup of the same cluster may replace one.
import { resolve } from 'node:path';
import { type Files, readAtMost } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { readTar } from '../support/tar.ts';
import { pinsOf } from '../pki/inspect.ts';
import { parseJson } from '../support/data.ts';
import { allowCode } from '../support/errors.ts';
import { PKI_FOLDER } from '../support/paths.ts';
import {
  type BackupIndex,
  type ClusterOfBackup,
  INDEX_ENTRY,
  MAX_FILES,
  MAX_FILE_BYTES,
  entryOf,
  indexSchema,
} from './format.ts';

const HEADER_BYTES = 512;

/** A backup's index, from its first bytes alone. Undefined for any other file, and for one that cannot be read. */
export async function peekIndex(files: Files, path: string): Promise<BackupIndex | undefined> {
  const read = (bytes: number): Promise<Buffer | undefined> =>
    files.readBytes(path, bytes).catch(allowCode('FILE_ERROR'));
  const header = (await files.lstat(path))?.type === 'file' ? await read(HEADER_BYTES) : undefined;
  if (!header?.toString().startsWith(`${INDEX_ENTRY}\0`)) return undefined;
  // A tar header has the entry's size here, in octal.
  const size = Number.parseInt(header.toString('ascii', 124, 136), 8);
  if (!(size <= MAX_FILE_BYTES)) return undefined;
  const stored = parseJson((await read(HEADER_BYTES + size))?.toString('utf8', HEADER_BYTES) ?? '');
  if (!indexSchema(stored).safeParse(stored).success) return undefined;
  const index = stored as BackupIndex;
  return { ...index, caPins: index.caPins ?? (await readPins(files, path, index).catch(() => [])) };
}

/** Whether nothing in its index says that it is another cluster's. */
export function mayBeOf(cluster: ClusterOfBackup, index: BackupIndex): boolean {
  if (cluster.clusterId && index.clusterId) return cluster.clusterId === index.clusterId;
  return !!index.caPins?.some((pin) => cluster.caPins?.includes(pin));
}

/** Two clusters may have one CA, so a backup that does not name its cluster must have the ID in its snapshot. */
export async function isSurelyOf(
  host: Host,
  cluster: ClusterOfBackup,
  path: string,
  index: BackupIndex,
): Promise<boolean> {
  if (index.clusterId) return index.clusterId === cluster.clusterId;
  if (!mayBeOf(cluster, index)) return false;
  if (!cluster.clusterId || index.members.length === 0) return true;
  const search = ['-aqF', cluster.clusterId, resolve(host.target.root, `.${path}`)];
  return (await host.exec.run('grep', search, { timeoutMs: 600_000 })).exitCode === 0;
}

/** The first backups did not have their CA's pins in the index. The CA is among their first files. */
async function readPins(files: Files, path: string, { record }: BackupIndex): Promise<string[]> {
  const wanted = entryOf(`${record.cluster.certificatesDir ?? PKI_FOLDER}/ca.crt`);
  const archive = { name: path, maxBytes: Infinity, maxEntries: MAX_FILES + 2 };
  for await (const { name, content } of readTar(files.readStream(path), archive))
    if (name === wanted) return pinsOf((await readAtMost(content, MAX_FILE_BYTES)).toString());
  return [];
}
