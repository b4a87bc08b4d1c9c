import { randomBytes } from 'node:crypto';
import { dirname } from 'node:path';
import type { Host } from '../host/host.ts';
import { NodebootError, messageOf } from '../support/errors.ts';
import { MANIFESTS_FOLDER, PRIVATE_FOLDERS, STATE_FOLDER } from '../support/paths.ts';
import { createQueue } from '../support/queue.ts';
import type { Waiting } from '../support/waiting.ts';
import { applyChanges } from './apply.ts';
import { type Change, isFileChange } from './changes.ts';
import {
  type Journal,
  type JournalEntry,
  closeJournal,
  journalTime,
  readJournal,
  saveJournal,
  sweepClosedJournal,
} from './journal.ts';
import { sysctlPath } from './kernel.ts';
import { undo } from './undo.ts';

export interface Transaction {
  /** An earlier run was killed part-way. This one carries on from there, and can undo that run's changes too. */
  readonly resumed: boolean;
  /** Makes the changes in order, and gives those that took effect. Neighbouring writes of public files overlap. */
  apply(changes: Change[]): Promise<Change[]>;
  /** From now on, undo also removes whatever another program puts into this folder. */
  guardContents(folder: string): Promise<void>;
  /** Keeps everything done so far, whatever happens next. */
  commit(): Promise<void>;
}

/** Runs `work` and commits. If it throws, whatever it has not committed is undone. The caller holds the lock. */
export async function transact<T>(
  host: Host,
  waiting: Waiting,
  work: (transaction: Transaction) => Promise<T>,
): Promise<T> {
  const files = host.target;
  await sweepClosedJournal(files);
  let journal = await readJournal(files);
  let began = false;
  const resumed = journal !== undefined;
  if (resumed) waiting.reporter.step('Resuming a run that was interrupted');
  if (journal && (await hasTakenHold(host, journal))) {
    await closeJournal(files);
    journal = undefined;
  }

  const record = async (entries: JournalEntry[]): Promise<Journal> => {
    const open = journal ?? { version: 1, id: randomBytes(4).toString('hex'), entries: [] };
    const known = new Set(open.entries.map(keyOf));
    const added = entries.filter((entry) => !known.has(keyOf(entry)) && known.add(keyOf(entry)));
    const next = { ...open, entries: [...open.entries, ...added] };
    began = true;
    if (!journal || added.length > 0) await saveJournal(files, next);
    return (journal = next);
  };
  // A folder to guard is journalled with the next change, since nothing can write there before it.
  const guards: JournalEntry[] = [];

  const apply = async (changes: Change[]): Promise<Change[]> => {
    if (changes.length === 0) return [];
    waiting.signal.throwIfAborted();
    const entries = (await Promise.all(changes.map((change) => entriesFor(host, change)))).flat();
    const open = await record([...entries, ...guards.splice(0)]);
    for (const { kind, target } of entries) {
      if (kind === 'folder') await files.makeFolder(target, PRIVATE_FOLDERS.includes(target) ? 0o700 : 0o755);
    }
    return applyChanges(host, open, changes, waiting);
  };
  const commit = async (): Promise<void> => {
    if (journal) await closeJournal(files);
    journal = undefined;
  };

  const steps = createQueue();
  const transaction: Transaction = {
    resumed,
    apply: (changes) => steps.add(() => apply(changes)),
    async guardContents(folder) {
      guards.push({ kind: 'contents', target: folder, names: await files.list(folder) });
    },
    commit: () => steps.add(commit),
  };

  try {
    const result = await work(transaction);
    await transaction.commit();
    return result;
  } catch (error) {
    // A step that ran beside the one that failed must change nothing during the undo, or after it.
    await steps.close(error);
    // A run that failed before it changed anything leaves an interrupted one as it found it, to be resumed.
    if (began) await rollBack(host, waiting, error);
    throw error;
  }
}

const TAKES_HOLD_AFTER_MS = 60_000;

/**
 * Whether the killed run had got its service going, which has run ever since. That node may be serving pods by now,
 * and a later run's failure must not take it apart. A control plane's workflows make this judgement themselves.
 */
async function hasTakenHold(host: Host, journal: Journal): Promise<boolean> {
  const service = journal.entries.find(({ kind }) => kind === 'service');
  if (!service || journal.entries.some(({ target }) => target.startsWith(`${MANIFESTS_FOLDER}/`))) return false;
  const pid = (await (await host.initSystem())?.status(service.target))?.pid;
  const startedAt = pid && (await host.system.process(pid))?.startedAt;
  return !!startedAt && startedAt > (await journalTime(host.target)) && Date.now() - startedAt > TAKES_HOLD_AFTER_MS;
}

async function rollBack(host: Host, { reporter }: Waiting, cause: unknown): Promise<void> {
  try {
    // Read afresh: the failure may have come in the middle of saving or closing it.
    const journal = await readJournal(host.target);
    if (journal) {
      reporter.step("Undoing this run's changes");
      await undo(host, journal);
      await closeJournal(host.target);
    }
    await host.target.remove(STATE_FOLDER);
  } catch (error) {
    throw new NodebootError(
      'UNDO_FAILED',
      `${messageOf(cause)}\nUndoing the run's changes failed too: ${messageOf(error)}`,
      "Mend that, then run the same command to finish, or 'nodeboot reset' to clear the host.",
      { cause },
    );
  }
}

const keyOf = ({ kind, target }: JournalEntry): string => `${kind} ${target}`;

async function entriesFor(host: Host, change: Change): Promise<JournalEntry[]> {
  const { target } = change;
  if (change.action === 'make-folder') return missingFolders(host, target);
  if (isFileChange(change)) {
    const existed = (await host.target.lstat(target)) !== undefined;
    return [...(await missingFolders(host, dirname(target))), { kind: 'file', target, existed }];
  }
  if (change.action === 'sysctl') {
    const value = (await host.files.read(sysctlPath(target)))?.trim();
    return value === undefined ? [] : [{ kind: 'sysctl', target, value }];
  }
  if (change.action === 'enable' || change.action === 'restart') {
    const { active, enabled, runId } = change.before;
    return [{ kind: 'service', target, active, enabled, runId }];
  }
  return [];
}

async function missingFolders(host: Host, folder: string): Promise<JournalEntry[]> {
  if (folder === '/' || (await host.target.stat(folder))) return [];
  return [...(await missingFolders(host, dirname(folder))), { kind: 'folder', target: folder }];
}

/** The transaction of a dry run, in which every change is listed and none is made. */
export const rehearsal: Transaction = {
  resumed: false,
  apply: (changes) => Promise.resolve(changes),
  guardContents: () => Promise.resolve(),
  commit: () => Promise.resolve(),
};
