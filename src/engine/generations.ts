import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod/mini';
import type { Files } from '../host/files.ts';
import { formatTime } from '../support/duration.ts';
import { allowCode } from '../support/errors.ts';
import { GENERATIONS_FOLDER } from '../support/paths.ts';
import type { DesiredFile } from './files.ts';
import { type Journal, type Owner, backupPathOf } from './journal.ts';
import type { Resource } from './resource.ts';
import { type Format, readStored } from './stored.ts';

/** generations/N.json: what one command changed, as it was before. */
export interface Generation {
  version: 1;
  /** The id of the last journal that it covers. */
  journal?: string;
  command: string | undefined;
  endedAt: string;
  files: DesiredFile[];
  /** For each file: the checksums of what the command wrote there. */
  written?: Record<string, string[]>;
  /** What takes back the changes that no journal covered. */
  resources?: Resource[];
  /** A command that commits in stages and has not ended. Its next stage, or its next run, adds to this generation. */
  openFor?: Owner;
  /** Repairs and renewals in a row. `files` are those of the last, and `written` those of all. */
  isUpkeep?: boolean;
  /** The node has gone back to it, from this version. */
  rolledBackFrom?: string;
}

export type Numbered = Generation & { number: number };

const FORMAT: Format = {
  version: 1,
  schema: () =>
    z.object({
      version: z.literal(1),
      endedAt: z.string(),
      files: z.array(
        z.union([
          z.object({ path: z.string(), content: z.string(), mode: z.number() }),
          z.object({ path: z.string(), linkTo: z.string() }),
          z.object({ path: z.string(), absent: z.literal(true) }),
        ]),
      ),
      written: z.optional(z.record(z.string(), z.array(z.string()))),
      resources: z.optional(z.array(z.object({ kind: z.enum(['file', 'api-object']), id: z.string() }))),
    }),
  hint: 'Remove it. The node can then no longer go back past that change.',
};

// Of an operator's changes, besides the first, which holds the host as nodeboot found it.
const KEPT = 5;

const pathOf = (number: number): string => `${GENERATIONS_FOLDER}/${number}.json`;

const numbersOf = async (files: Files): Promise<number[]> =>
  (await files.list(GENERATIONS_FOLDER))
    .flatMap((name) => (/^\d+\.json$/.test(name) ? [Number.parseInt(name)] : []))
    .sort((a, b) => a - b);

async function read(files: Files, number: number): Promise<Numbered | undefined> {
  const generation = await readStored<Generation>(files, pathOf(number), FORMAT);
  return generation && { ...generation, number };
}

/** Oldest first. */
export const readGenerations = async (files: Files): Promise<Numbered[]> =>
  (await Promise.all((await numbersOf(files)).map((number) => read(files, number)))).filter((item) => !!item);

// A damaged generation stops no run but a rollback.
const readLast = async (files: Files): Promise<Numbered | undefined> =>
  read(files, (await numbersOf(files)).at(-1) ?? 0).catch(allowCode('STATE_UNREADABLE'));

/** Whether a rollback has taken back the last change that an operator made. */
export async function isRolledBack(files: Files): Promise<boolean> {
  for (const number of (await numbersOf(files)).toReversed()) {
    const generation = await read(files, number).catch(allowCode('STATE_UNREADABLE'));
    if (!generation?.isUpkeep) return generation?.rolledBackFrom !== undefined;
  }
  return false;
}

export async function saveGeneration(files: Files, { number, ...generation }: Numbered): Promise<void> {
  await files.makeFolder(GENERATIONS_FOLDER, 0o700);
  // Only the last copy of something is worth a wait for the disk.
  const sync = !!generation.resources || generation.files.some((file) => !('absent' in file));
  await files.write(pathOf(number), JSON.stringify(generation), 0o600, { sync });
}

export type Contents = Pick<Generation, 'files' | 'written' | 'resources'>;

/** Two changes in a row as one: each thing as it was before the first that touched it. */
export function combine(earlier: Contents, later: Contents): Contents {
  const known = [...earlier.files.map(({ path }) => path), ...(earlier.resources ?? []).map(({ id }) => id)];
  return {
    files: [...earlier.files, ...later.files.filter(({ path }) => !known.includes(path))],
    written: { ...earlier.written, ...later.written },
    resources: [...(earlier.resources ?? []), ...(later.resources ?? []).filter(({ id }) => !known.includes(id))],
  };
}

type Keeper = Pick<Journal, 'owner' | 'hasStages' | 'isUpkeep'>;

/** Adds to the generation that this command has open, or else begins one. */
export async function keep(
  files: Files,
  { owner, hasStages, isUpkeep }: Keeper,
  contents: Contents,
  journal?: string,
): Promise<void> {
  const numbers = await numbersOf(files);
  const last = await readLast(files);
  const endedAt = formatTime(Date.now());
  if (last?.openFor && isDeepStrictEqual(last.openFor, owner))
    return saveGeneration(files, { ...last, ...combine(last, contents), endedAt, journal: journal ?? last.journal });
  const header = { journal, command: owner?.command, endedAt, openFor: hasStages ? owner : undefined, isUpkeep };
  if (isUpkeep && last?.isUpkeep && last.rolledBackFrom === undefined)
    return saveGeneration(files, {
      ...last,
      ...header,
      ...contents,
      written: { ...last.written, ...contents.written },
    });
  await saveGeneration(files, { version: 1, number: (numbers.at(-1) ?? 0) + 1, ...header, ...contents });
  if (!isUpkeep && numbers.length > KEPT) await prune(files, numbers.slice(1));
}

/** `earlier` are those between the first generation and one that has just been added. */
async function prune(files: Files, earlier: number[]): Promise<void> {
  let counted = 1;
  for (const number of earlier.toReversed()) {
    if (counted >= KEPT) await files.remove(pathOf(number));
    else if (!(await read(files, number).catch(allowCode('STATE_UNREADABLE')))?.isUpkeep) counted++;
  }
}

/** Takes files out of every generation, so that no rollback brings them back. */
export async function forgetFiles(files: Files, isForgotten: (path: string) => boolean): Promise<void> {
  for (const number of await numbersOf(files)) {
    const generation = await read(files, number).catch(allowCode('STATE_UNREADABLE'));
    const kept = generation?.files.filter(({ path }) => !isForgotten(path)) ?? [];
    if (generation && kept.length < generation.files.length)
      await saveGeneration(files, { ...generation, files: kept });
  }
}

export async function closeGeneration(files: Files, owner: Owner): Promise<void> {
  const last = await readLast(files);
  if (last && isDeepStrictEqual(last.openFor, owner)) await saveGeneration(files, { ...last, openFor: undefined });
}

/** Keeps the backups of a committed journal, unless a run that was then killed has done so. */
export async function keepGeneration(files: Files, journal: Journal): Promise<void> {
  if ((await readLast(files))?.journal === journal.id) return;
  const entries = journal.entries.filter(({ kind }) => kind === 'file');
  const before: DesiredFile[] = [];
  for (const { target: path, existed } of entries) {
    const backup = backupPathOf(journal.id, path);
    const found = existed ? await files.lstat(backup) : undefined;
    if (!existed) before.push({ path, absent: true });
    else if (found?.type === 'link') before.push({ path, linkTo: (await files.readLink(backup)) ?? '' });
    else if (found) before.push({ path, content: (await files.read(backup)) ?? '', mode: found.mode });
  }
  const written = Object.fromEntries(entries.map(({ target, written = [] }) => [target, written as string[]]));
  if (before.length > 0) await keep(files, journal, { files: before, written }, journal.id);
}
