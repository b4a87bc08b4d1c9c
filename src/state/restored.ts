import type { Files } from '../host/files.ts';
import { isFields, parseJson } from '../support/data.ts';

/** What a restore notes among the data that it has made, so that the note goes wherever that data does. */
export interface RestoreNote {
  version: 1;
  restoredAt: string;
  /** The backup's, or none for --keep-data. */
  checksum?: string;
  /** Where the data before it was to be set aside, which also tells one restore from another. */
  keptAt: string;
}

/** Where a restore makes the data. etcd's folder may be a mount point, and a rename must put it in place. */
export const workOf = (dataDir: string): string => `${dataDir}/.nodeboot-restore`;

export const notePathOf = (dataDir: string): string => `${dataDir}/member/nodeboot-restore.json`;

export async function readRestoreNote(files: Files, dataDir: string): Promise<Partial<RestoreNote> | undefined> {
  const note = parseJson((await files.read(notePathOf(dataDir))) ?? '');
  return isFields(note) ? note : undefined;
}

/** A restore raises etcd's revision by at least this. */
export const REVISION_MARGIN = 1_000_000_000;
