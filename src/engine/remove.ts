// Changes that cannot be undone, and so have no journal. A run that stops part-way is finished by another.
import { type Run } from './run.ts';
import { allowCode } from '../support/errors.ts';
import { perform } from './actions.ts';
import { JOURNAL, discardJournal, readJournal } from './journal.ts';
import { withLock } from './lock.ts';
import { type Mode, select } from './mode.ts';
import type { Kinds, Resource } from './resource.ts';
import { loadKinds } from './session.ts';

/** Removes the resources that `observe` gives, last first. */
export async function remove(run: Run, kinds: Kinds, mode: Mode, observe: () => Promise<Resource[]>): Promise<void> {
  const work = async (): Promise<void> => {
    const resources = await observe();
    const loaded = await loadKinds(kinds, resources);
    let isBegun = mode.dryRun;
    // Each is looked at when the one before is gone: stopping pods takes most of their mounts away.
    for (const resource of select(resources, loaded, mode).toReversed()) {
      const kind = loaded.get(resource.kind)!;
      if (!isBegun && kind.scope === 'file') await abandonJournals(run, kinds);
      isBegun ||= kind.scope === 'file';
      await perform(run, mode, (await kind.remove?.(resource, run)) ?? []);
    }
  };
  return mode.dryRun ? work() : withLock(run.host, run, work);
}

/** An interrupted run's backups hold old credentials, which must go too. */
async function abandonJournals({ host: { target } }: Run, kinds: Kinds): Promise<void> {
  for (const path of Object.values(JOURNAL)) {
    const journal = await readJournal(target, kinds, path).catch(allowCode('STATE_UNREADABLE'));
    if (journal) await discardJournal(target, journal, path);
  }
}
