import type { Mode } from '../../engine/mode.ts';
import { type Journal, acceptLaterEdits } from '../../engine/journal.ts';
import { withEngine } from '../../engine/session.ts';
import { beginTransaction } from '../../engine/transaction.ts';
import { undo } from '../../engine/undo.ts';
import { isReliedOn, isRestore } from '../../engine/unfinished.ts';
import { RESOURCE_KINDS } from '../../registry/kinds.ts';
import { type Run, recordChanges } from '../../engine/run.ts';
import { NodebootError, messageOf } from '../../support/errors.ts';
import { endRevivedRollout } from './revived-rollout.ts';

/** Gives up a restore that was killed, and puts back the data and files from before it. It needs no backup. */
export function abortRestore(run: Run, mode: Mode): Promise<void> {
  return withEngine(run, RESOURCE_KINDS, { ...mode, command: 'restore --abort' }, async (session) => {
    const journal = session.unfinished();
    if (!journal || !isRestore(journal)) return;
    if (await isReliedOn(run, RESOURCE_KINDS, journal)) {
      const { commit } = beginTransaction(run, {}, journal);
      await session.perform([{ action: 'commit', target: 'restore', hidden: true, perform: commit }]);
      await endRevivedRollout(session, false);
      const keptAt = journal.entries.map((entry) => entry.keptAt).find((path) => typeof path === 'string');
      throw new NodebootError(
        'CHANGES_KEPT',
        'The restore had put everything in place, and the cluster may have taken writes since, so the restore stays',
        `'nodeboot status' shows whether it serves.${keptAt ? ` Any data from before is in ${keptAt}.` : ''}`,
      );
    }
    // The result lists the undo even if it fails.
    const change = { action: 'undo', target: 'restore' };
    recordChanges(run, [change]);
    await session.perform([{ ...change, hidden: true, perform: () => undoRestore(run, journal) }]);
  });
}

async function undoRestore(run: Run, journal: Journal): Promise<void> {
  run.reporter.step('Undoing the restore that was interrupted');
  const doubts = await undo(run, RESOURCE_KINDS, await acceptLaterEdits(run.host.target, journal)).catch((error) => {
    const message = `The restore cannot be undone: ${messageOf(error)}`;
    throw new NodebootError('UNDO_FAILED', message, 'Fix that, then run the command again.');
  });
  if (doubts.length > 0)
    throw new NodebootError('UNHEALTHY', `The restore is undone, but ${doubts.join(' ')}`, "See 'nodeboot status'.");
}
