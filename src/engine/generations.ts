import type { Files } from '../host/files.ts';
import { digString, parseJson } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { GENERATIONS_FOLDER } from '../support/paths.ts';
import type { DesiredFile } from './files.ts';
import { type Journal, backupPathOf } from './journal.ts';

/** generations/N.json: the files that one commit changed, as they were before it. */
export interface Generation {
  version: 1;
  journal: string;
  command: string | undefined;
  endedAt: string;
  files: DesiredFile[];
}

// Besides the first, which holds the host as nodeboot found it.
const KEPT = 5;

const pathOf = (number: number): string => `${GENERATIONS_FOLDER}/${number}.json`;

/** Keeps the backups of a committed journal, unless a run that was then killed has done so. */
export async function keepGeneration(files: Files, { id, owner, entries }: Journal): Promise<void> {
  const numbers = (await files.list(GENERATIONS_FOLDER))
    .flatMap((name) => (/^\d+\.json$/.test(name) ? [Number.parseInt(name)] : []))
    .sort((a, b) => a - b);
  const last = numbers.at(-1) ?? 0;
  if (digString(parseJson((await files.read(pathOf(last))) ?? ''), 'journal') === id) return;

  const before: DesiredFile[] = [];
  for (const { target: path, existed } of entries.filter(({ kind }) => kind === 'file')) {
    const backup = backupPathOf(id, path);
    const found = existed ? await files.lstat(backup) : undefined;
    if (!existed) before.push({ path, absent: true });
    else if (found?.type === 'link') before.push({ path, linkTo: (await files.readLink(backup)) ?? '' });
    else if (found) before.push({ path, content: (await files.read(backup)) ?? '', mode: found.mode });
  }
  if (before.length === 0) return;
  const endedAt = formatTime(Date.now());
  const generation: Generation = { version: 1, journal: id, command: owner?.command, endedAt, files: before };
  await files.makeFolder(GENERATIONS_FOLDER, 0o700);
  // Only the last copy of something is worth a wait for the disk.
  const sync = before.some((file) => !('absent' in file));
  await files.write(pathOf(last + 1), JSON.stringify(generation), 0o600, { sync });
  for (const number of numbers.slice(1, 1 - KEPT)) await files.remove(pathOf(number));
}
