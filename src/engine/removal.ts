// How a session takes resources away. Nothing can undo that, so there is no journal, and a second run finishes the first.
import { allowCode } from '../support/errors.ts';
import { perform } from './actions.ts';
import type { Plan } from './compare.ts';
import { JOURNAL, discardJournal, readJournal } from './journal.ts';
import type { Mode } from './mode.ts';
import type { Kinds } from './resource.ts';
import type { Run } from './run.ts';

/** Removes a plan's resources, last first. Each is compared only when the one before is gone: stopping pods frees their mounts. */
export async function removeAll(
  run: Run,
  kinds: Kinds,
  mode: Mode,
  plan: Pick<Plan, 'resources' | 'kinds'>,
): Promise<void> {
  const firstFile = plan.resources.findLast(({ kind }) => plan.kinds.get(kind)?.scope === 'file');
  for (const resource of plan.resources.toReversed()) {
    if (resource === firstFile && !mode.dryRun) await abandonJournals(run, kinds);
    await perform(run, mode, (await plan.kinds.get(resource.kind)?.remove?.(resource, run)) ?? []);
  }
}

/** An interrupted run's backups hold old credentials, which must go too. */
async function abandonJournals({ host: { target } }: Run, kinds: Kinds): Promise<void> {
  for (const path of Object.values(JOURNAL)) {
    const journal = await readJournal(target, kinds, path).catch(allowCode('STATE_UNREADABLE'));
    if (journal) await discardJournal(target, journal, path);
  }
}
