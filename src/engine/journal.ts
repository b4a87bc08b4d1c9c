import { basename, dirname, join } from 'node:path';
import * as z from 'zod/mini';
import { type Files, draftPathOf } from '../host/files.ts';
import { checksumOf } from '../support/checksum.ts';
import { STATE_FOLDER } from '../support/paths.ts';
import type { JournalEntry, Kinds } from './resource.ts';
import { type Format, damaged, readStored } from './stored.ts';

/** The command that began a journal, and a checksum of its inputs. */
export interface Owner {
  command: string;
  inputs: string;
}

/**
 * What an unfinished run has changed or was about to, written before the changes. It holds no file's content, and so no
 * secret: a replaced file stays beside its successor under a second name, and can be put back even on a full disk.
 */
export interface Journal {
  version: 2;
  id: string;
  /** Version 1 had neither this nor `resources`. */
  owner?: Owner;
  /** The ids of the resources that a run must verify before it may commit. */
  resources?: string[];
  keepsGeneration?: boolean;
  /** As in its run's mode. */
  hasStages?: boolean;
  isUpkeep?: boolean;
  entries: JournalEntry[];
}

/** A journal's name is its state, so that each change of state is one rename. */
export const JOURNAL = {
  open: `${STATE_FOLDER}/journal.json`,
  undoing: `${STATE_FOLDER}/journal.undoing.json`,
  committed: `${STATE_FOLDER}/journal.closed.json`,
};

const FORMAT: Format = {
  version: 2,
  schema: () =>
    z.object({
      version: z.literal([1, 2]),
      id: z.string().check(z.regex(/^\w+$/)),
      owner: z.optional(z.object({ command: z.string(), inputs: z.string() })),
      resources: z.optional(z.array(z.string())),
      entries: z.array(z.object({ kind: z.string(), target: z.string() })),
    }),
  hint: "Remove it and run the command again, or run 'nodeboot reset'. The interrupted run can then not be undone.",
};

export const backupPathOf = (journalId: string, path: string): string =>
  join(dirname(path), `.${basename(path)}.nodeboot-${journalId}`);

export async function readJournal(files: Files, kinds: Kinds, path: string): Promise<Journal | undefined> {
  const stored = await readStored<Omit<Journal, 'version'> & { version: number }>(files, path, FORMAT);
  if (!stored) return undefined;
  for (const [index, entry] of stored.entries.entries()) {
    const schema = (await kinds.load(entry.kind))?.entrySchema?.();
    if (!schema?.safeParse(entry).success) throw damaged(path, `entries.${index}`, FORMAT);
  }
  const implied = stored.version === 1 ? kinds.impliedBy(stored.entries, await journalTime(files)) : [];
  return { ...stored, version: 2, entries: [...stored.entries, ...implied] };
}

/** The journal of a run that is under way or was killed. */
export const readUnfinished = async (files: Files, kinds: Kinds): Promise<Journal | undefined> =>
  (await readJournal(files, kinds, JOURNAL.open)) ?? readJournal(files, kinds, JOURNAL.undoing);

/** When the unfinished run last added to its journal. */
export const journalTime = async (files: Files): Promise<number> =>
  (await files.stat(JOURNAL.open))?.modifiedAt ?? Date.now();

export async function saveJournal(files: Files, journal: Journal, path = JOURNAL.open): Promise<void> {
  await files.makeFolder(STATE_FOLDER, 0o700);
  await files.write(path, JSON.stringify(journal), 0o600);
}

/** Clears a journal and its backups away. */
export async function discardJournal(files: Files, { id, entries }: Journal, path: string): Promise<void> {
  for (const { target } of entries.filter(({ kind }) => kind === 'file')) {
    await files.remove(backupPathOf(id, target));
    await files.remove(draftPathOf(target));
  }
  await files.remove(path);
}

/** Of a file or a link, as a journal has it. Undefined when there is none. */
export async function checksumAt(files: Files, path: string): Promise<string | undefined> {
  const to = await files.readLink(path);
  const text = to === undefined ? await files.read(path) : `-> ${to}`;
  return text === undefined ? undefined : checksumOf(text);
}

/** A file that somebody has written since a run was killed is theirs, and is from now on the one to go back to. */
export async function acceptLaterEdits(files: Files, journal: Journal): Promise<Journal> {
  const accept = async (entry: JournalEntry): Promise<JournalEntry> => {
    const { target, written } = entry;
    const found = Array.isArray(written) && (await files.lstat(target));
    if (!found) return entry;
    if (found.type !== 'folder' && written.includes(await checksumAt(files, target))) return entry;
    await files.remove(backupPathOf(journal.id, target));
    return { ...entry, existed: true };
  };
  return { ...journal, entries: await Promise.all(journal.entries.map(accept)) };
}
