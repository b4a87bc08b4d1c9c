// What becomes of the journal of a run that was killed.
import { NodebootError, messageOf } from '../support/errors.ts';
import { NO_CHANGES, enclosed } from './around.ts';
import { JOURNAL, type Journal, acceptLaterEdits, journalTime, readJournal } from './journal.ts';
import type { Mode } from './mode.ts';
import type { Kinds, Resource } from './resource.ts';
import type { Run } from './run.ts';
import { finishCommit } from './transaction.ts';
import { undo, undoFailedHint } from './undo.ts';

const isOfFiles = ({ entries }: Journal): boolean => entries.every(({ kind }) => ['file', 'folder'].includes(kind));

/** Completes a commit or an undo that was under way, since its outcome was decided. The caller holds the lock. */
export async function finishDecided(run: Run, kinds: Kinds, { filesOnly }: Mode): Promise<void> {
  const files = run.host.target;
  const committed = await readJournal(files, kinds, JOURNAL.committed);
  if (committed) await finishCommit(files, committed);
  const undoing = await readJournal(files, kinds, JOURNAL.undoing);
  if (!undoing) return;
  if (filesOnly && !isOfFiles(undoing)) throw runUnfinished(undoing);
  run.reporter.step('Finishing the undo of a run that was interrupted');
  const finish = async (): Promise<string[]> =>
    undo(run, kinds, await acceptLaterEdits(files, undoing)).catch((error: unknown) => {
      const hint = undoFailedHint(undoing);
      throw new NodebootError('UNDO_FAILED', `An earlier run cannot be undone: ${messageOf(error)}`, hint);
    });
  const involved = await Promise.all(undoing.entries.map(({ kind }) => kinds.load(kind)));
  const doubts = await enclosed(run, involved, { resources: [], view: NO_CHANGES, resumed: undoing }, finish);
  for (const doubt of doubts) run.reporter.warn(`That run is undone, but ${doubt}`, 'LEFT_OVER');
}

/**
 * Whether a run verifies a killed run's work, and so may carry on its journal and commit or undo both runs. A run that
 * verifies less, as a phase may, leaves the journal alone, and stops if it has changes of its own to make.
 */
export function mayFinish(journal: Journal, owner: Journal['owner'], mode: Mode, resources: Resource[]): boolean {
  // A version 1 journal has no owner.
  if (!journal.owner) return mode.isWhole || (isOfFiles(journal) && mode.filesOnly);
  if (journal.owner.command === owner?.command && (mode.isWhole || journal.owner.inputs === owner.inputs)) return true;
  return journal.resources?.every((id) => resources.some((resource) => resource.id === id)) ?? false;
}

/** Whether a killed run's work went on by itself and is in use, so that no later failure may take it apart. */
export async function isReliedOn(run: Run, kinds: Kinds, { entries }: Journal): Promise<boolean> {
  const time = await journalTime(run.host.target);
  const verdicts: (boolean | undefined)[] = [];
  for (const entry of entries) {
    const kind = await kinds.load(entry.kind);
    if (await kind?.isPastUndo?.(entry, run)) return true;
    verdicts.push(await kind?.isReliedOn?.(entry, run, time));
  }
  return verdicts.includes(true) && !verdicts.includes(false);
}

export const isRestore = ({ owner }: Journal): boolean => owner?.command.split(' ')[0] === 'restore';

/** A restore's input may be lost with the run, as a file in /run is at a power cut. */
export const finishHint = (journal: Journal): string =>
  `Run that command again, which finishes it or puts the old state back.${isRestore(journal) ? " To give it up, run 'nodeboot restore --abort'." : ''}`;

export function runUnfinished(journal: Journal): NodebootError {
  const { owner } = journal;
  const run = `A run of ${owner ? `'nodeboot ${owner.command}'` : "'nodeboot join' or 'init'"}`;
  const hint = `${finishHint(journal)} Nothing was changed.`;
  return new NodebootError('RUN_UNFINISHED', `${run} was interrupted, and this run cannot verify its work`, hint);
}
