import { NodebootError, messageOf } from '../support/errors.ts';
import { KUBELET_KUBECONFIG, STATE_FILE, STATE_FOLDER } from '../support/paths.ts';
import { timedOut } from '../support/waiting.ts';
import { removeEmptyFolder } from './files.ts';
import { JOURNAL, type Journal, discardJournal } from './journal.ts';
import { type Kinds, UNDO_STAGES, type Undo } from './resource.ts';
import type { Run } from './run.ts';

/** Undoes a journal after `cause`, and gives the error that the run ends with. */
export async function undoAfter(cause: unknown, run: Run, kinds: Kinds, journal: Journal): Promise<unknown> {
  run.reporter.step("Undoing this run's changes");
  try {
    const doubts = await undo(run, kinds, journal);
    if (doubts.length === 0 || !(cause instanceof NodebootError)) return cause;
    const message = [cause.message, ...doubts.map((doubt) => `The change is undone, but ${doubt}`)].join('\n');
    return new NodebootError(cause.code, message, cause.hint, { cause });
  } catch (error) {
    const message = `${messageOf(cause)}\nUndoing the run's changes failed too: ${messageOf(error)}`;
    return new NodebootError('UNDO_FAILED', message, undoFailedHint(journal), { cause });
  }
}

/** A reset is a way out only for a host that was no node before the run. */
export function undoFailedHint({ entries }: Journal): string {
  const wasNoNode = entries.some(({ target, existed }) => target === KUBELET_KUBECONFIG && existed === false);
  const isNewState = entries.some(({ target, existed }) => target === STATE_FILE && existed === false);
  const way = wasNoNode && isNewState ? ", or 'nodeboot reset' to clear the host" : '';
  return `Fix that, then run the same command to finish${way}.`;
}

/**
 * Puts back what a journal lists, past the run's deadline or interruption, and discards the journal. Gives what is as
 * it was on the disk and yet does not work again.
 *
 * This is the only undo, and no step may still be at work. What the journal does not list stays: loaded modules, images,
 * snapshots, and the cluster's objects, which are applied after the host's commit and are finished by the next run.
 */
export async function undo(outer: Run, kinds: Kinds, journal: Journal): Promise<string[]> {
  const files = outer.host.target;
  const run = { ...outer, signal: new AbortController().signal };
  const isOpen = (await files.lstat(JOURNAL.open)) !== undefined;
  const undos: Undo[] = [];
  // A journal that never reached the disk covers no change.
  for (const entry of isOpen || (await files.lstat(JOURNAL.undoing)) ? journal.entries.toReversed() : []) {
    undos.push((await (await kinds.load(entry.kind))?.undo?.(entry, run, journal.id)) ?? {});
  }
  if (isOpen) {
    for (const { leave } of undos) await leave?.();
    await files.rename(JOURNAL.open, JOURNAL.undoing);
  }

  // One thing that cannot be put back is no reason to leave the others.
  const failures: unknown[] = [];
  for (const stage of UNDO_STAGES.slice(1, -1)) {
    for (const steps of undos) await steps[stage]?.().catch((error: unknown) => failures.push(error));
  }
  if (failures.length > 0) throw failures[0];
  await discardJournal(files, journal, JOURNAL.undoing);
  // The journal was in its way until now.
  const made = journal.entries.filter(({ kind, target }) => kind === 'folder' && STATE_FOLDER.startsWith(target));
  for (const { target } of made.toReversed()) await removeEmptyFolder(files, target);

  // Whoever interrupts a run does not want to wait.
  if (outer.signal.aborted && !timedOut(outer.signal)) return [];
  const proofs = await Promise.allSettled(undos.map(async ({ verify }) => verify?.()));
  return [...new Set(proofs.flatMap((proof) => (proof.status === 'rejected' ? [messageOf(proof.reason)] : [])))];
}
