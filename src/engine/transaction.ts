import { randomBytes } from 'node:crypto';
import type { Files } from '../host/files.ts';
import { checksumOf } from '../support/checksum.ts';
import { messageOf } from '../support/errors.ts';
import { changeFile } from './files.ts';
import { keepGeneration } from './generations.ts';
import { JOURNAL, type Journal, backupPathOf, discardJournal, saveJournal } from './journal.ts';
import type { FileChange, JournalEntry } from './resource.ts';
import type { Run } from './run.ts';

/** A journal in use. Until something is recorded, and after the commit, files are changed without a backup. */
export interface Transaction {
  journal: () => Journal | undefined;
  entry: (kind: string, target: string) => JournalEntry | undefined;
  /** Resolves when the entries are on the disk. An entry that the journal has keeps what it says of the past. */
  record: (entries: JournalEntry[]) => Promise<void>;
  write: (change: FileChange, content?: string) => Promise<void>;
  commit: () => Promise<void>;
}

type Header = Pick<Journal, 'owner' | 'resources' | 'keepsGeneration' | 'hasStages' | 'isUpkeep'>;

/** `resumed` is a killed run's journal, which this transaction carries on. */
export function beginTransaction(run: Run, header: Header, resumed: Journal | undefined): Transaction {
  const files = run.host.target;
  let journal: Journal | undefined = resumed && {
    ...resumed,
    ...header,
    owner: resumed.owner ?? header.owner,
    isUpkeep: resumed.isUpkeep && header.isUpkeep,
  };
  // Steps that record at the same time share one write.
  let saved: Promise<void> = Promise.resolve();
  let isQueued = false;

  const entry: Transaction['entry'] = (kind, target) =>
    journal?.entries.find((other) => other.kind === kind && other.target === target);
  const record: Transaction['record'] = (entries) => {
    const open = (journal ??= { version: 2, id: randomBytes(4).toString('hex'), ...header, entries: [] });
    for (const added of entries) {
      const known = entry(added.kind, added.target);
      const written = known?.written ? { written: [...new Set([known.written, added.written].flat())] } : {};
      if (known) Object.assign(known, { ...added, ...known }, written);
      else open.entries.push({ ...added });
    }
    if (!isQueued) saved = saved.then(() => ((isQueued = false), saveJournal(files, open)));
    isQueued = true;
    return saved;
  };

  return {
    journal: () => journal,
    entry,
    record,
    async write(change, made) {
      const { target } = change;
      const known = entry('file', target);
      if (known && made !== undefined) await record([{ ...known, written: [checksumOf(made)] }]);
      const found = await files.lstat(target);
      const backup = journal && known?.existed && backupPathOf(journal.id, target);
      if (typeof backup === 'string' && found && !(await files.lstat(backup))) await files.duplicate(target, backup);
      if (found?.type === 'link' && change.action === 'write') {
        run.reporter.warn(
          `${target} was a link to ${await files.readLink(target)}, and becomes a file of its own.`,
          'FILE_REPLACED',
        );
      }
      await changeFile(files, change, made ?? (change.action === 'write' ? change.content : undefined));
    },
    async commit() {
      const open = journal;
      if (!open) return;
      await saved;
      await files.rename(JOURNAL.open, JOURNAL.committed).catch(async (error: unknown) => {
        if (await files.lstat(JOURNAL.open)) throw error;
      });
      journal = undefined;
      await finishCommit(files, open).catch((error: unknown) =>
        run.reporter.warn(`The next run clears this one's backups away. ${messageOf(error)}`, 'LEFT_OVER'),
      );
    },
  };
}

export async function finishCommit(files: Files, journal: Journal): Promise<void> {
  if (journal.keepsGeneration) await keepGeneration(files, journal);
  await discardJournal(files, journal, JOURNAL.committed);
}
