import { JOURNAL, readUnfinished } from '../engine/journal.ts';
import { findLockHolder } from '../engine/lock.ts';
import { finishHint } from '../engine/unfinished.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import type { Run } from '../engine/run.ts';
import { type Observation, failing, unclear } from '../health/probe.ts';

/** Whether another nodeboot is changing this node (`unknown`), or was killed while it did (`fail`). */
export async function probeRun({ host }: Run): Promise<Observation | undefined> {
  // A run takes the lock before it writes its journal, and lets go after that is gone.
  const before = await findLockHolder(host);
  const journal = await readUnfinished(host.target, RESOURCE_KINDS);
  if (!journal) return undefined;
  const holder = (await findLockHolder(host)) ?? before;
  const writtenAt = (await host.target.stat(JOURNAL.open))?.modifiedAt ?? Infinity;
  const command = journal.owner ? `'nodeboot ${journal.owner.command}'` : "'nodeboot join' or 'init'";
  if (holder && holder.since <= writtenAt)
    return unclear(
      `Another nodeboot (process ${holder.pid}) is changing this node, as ${command} would`,
      'Look again when it has ended.',
    );
  return failing(`A run of ${command} was interrupted`, finishHint(journal));
}
