import { askCluster } from '../../cluster/admin-api.ts';
import { recordChanges } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import { readRollout } from '../../rollout/record.ts';
import { endRevivedWork, isRevived } from '../../rollout/restored.apply.ts';
import { adminClient } from '../../state/admin.ts';
import { NodebootError, allowCode } from '../../support/errors.ts';
import { retry } from '../../support/waiting.ts';

/**
 * Ends a rollout that came back with the restored data. Unless the data `isNew`, this only finishes the work of a killed
 * restore, and leaves a rollout that began since alone.
 */
export async function endRevivedRollout(session: Session, isNew: boolean): Promise<void> {
  await session.perform([{ action: 'end', target: 'rollout', hidden: true, perform: () => end(session, isNew) }]);
}

async function end(session: Session, isNew: boolean): Promise<void> {
  const { signal } = session;
  const revived = isNew
    ? { answer: true }
    : await askCluster(session, adminClient(session), async (api, within) => {
        const stored = await readRollout(api, within).catch(allowCode('STATE_UNREADABLE'));
        return stored && isRevived(api, session.host.system.hostname(), stored, within);
      });
  if (!revived?.answer) return;
  try {
    const api = await adminClient(session);
    await retry(session, () => endRevivedWork(api, signal, (change) => recordChanges(session, [change])));
  } catch (error) {
    if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
    const message = `The data is restored, but a rollout that came back with it could not be ended. ${error.message}`;
    throw new NodebootError('CHANGES_KEPT', message, "Run the command again, or 'nodeboot rollout abort'.");
  }
}
