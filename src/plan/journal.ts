import { basename, dirname, join } from 'node:path';
import { type Files, draftPathOf } from '../host/files.ts';
import { dig, parseJson } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { STATE_FOLDER } from '../support/paths.ts';

/** How one thing was before a run changed it. */
export type JournalEntry =
  | { kind: 'file'; target: string; existed: boolean }
  | { kind: 'folder'; target: string }
  | { kind: 'contents'; target: string; names: string[] }
  | { kind: 'sysctl'; target: string; value: string }
  | { kind: 'service'; target: string; active: boolean; enabled: boolean; runId: string };

/**
 * What an unfinished run has changed, written before each change. It holds no file's content, and so no secret: a
 * replaced file stays beside its successor under a second name, and can be put back even on a full disk.
 */
export interface Journal {
  version: 1;
  id: string;
  entries: JournalEntry[];
}

const OPEN = `${STATE_FOLDER}/journal.json`;
const CLOSED = `${STATE_FOLDER}/journal.closed.json`;

export const backupPathOf = ({ id }: Journal, path: string): string =>
  join(dirname(path), `.${basename(path)}.nodeboot-${id}`);

export async function readJournal(files: Files, path = OPEN): Promise<Journal | undefined> {
  const text = await files.read(path);
  if (text === undefined) return undefined;
  const journal = parseJson(text);
  if (dig(journal, 'version') === 1 && Array.isArray(dig(journal, 'entries'))) return journal as Journal;
  throw new NodebootError(
    'STATE_UNREADABLE',
    `${path} is damaged, or was written by a newer nodeboot`,
    'Use that newer nodeboot, or remove the file and run the command again; the interrupted run can then not be undone.',
  );
}

/** When the unfinished run last added to its journal. */
export const journalTime = async (files: Files): Promise<number> => (await files.stat(OPEN))?.modifiedAt ?? Infinity;

export async function saveJournal(files: Files, journal: Journal): Promise<void> {
  await files.makeFolder(STATE_FOLDER, 0o700);
  await files.write(OPEN, JSON.stringify(journal), 0o600);
}

/** Ends the transaction in one step, the rename, and then clears its backups away. */
export async function closeJournal(files: Files): Promise<void> {
  await files.rename(OPEN, CLOSED);
  await sweepClosedJournal(files);
}

export async function sweepClosedJournal(files: Files): Promise<void> {
  const journal = await readJournal(files, CLOSED);
  if (!journal) return;
  for (const { kind, target } of journal.entries) {
    if (kind !== 'file') continue;
    await files.remove(backupPathOf(journal, target));
    await files.remove(draftPathOf(target));
  }
  await files.remove(CLOSED);
}
