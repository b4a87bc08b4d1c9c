import type { Snapshot } from '../etcd/maintenance.observe.ts';
import type { Files } from '../host/files.ts';
import { textEntry, writeTar } from '../support/tar.ts';
import { withHash } from '../support/trailing-hash.ts';
import { type BackupIndex, type FileWithContent, INDEX_ENTRY, SNAPSHOT_ENTRY, entryOf } from './format.ts';

export interface BackupContents {
  index: Omit<BackupIndex, 'files'>;
  files: FileWithContent[];
}

/** Nothing is at `path`, or what was there before, until the whole of it is verified and on the disk. */
export async function writeBackup(
  to: Files,
  path: string,
  contents: BackupContents,
  snapshot?: Snapshot,
): Promise<void> {
  const index: BackupIndex = { ...contents.index, files: contents.files.map(({ content, ...file }) => file) };
  const entries = [
    textEntry(INDEX_ENTRY, `${JSON.stringify(index, undefined, 2)}\n`, 0o600),
    ...contents.files.map((file) => textEntry(entryOf(file.path), file.content, file.mode)),
    ...(snapshot ? [{ name: SNAPSHOT_ENTRY, mode: 0o600, ...snapshot }] : []),
  ];
  await to.writeStream(path, withHash(writeTar(entries)), 0o600);
}
