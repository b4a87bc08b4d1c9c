// Takes resources away. Nothing can undo that, so there is no journal, and a second run finishes the first.
import pMap from 'p-map';
import { allowCode } from '../support/errors.ts';
import { perform } from './actions.ts';
import { NO_CHANGES, enclosed } from './around.ts';
import { loadKinds, select } from './graph.ts';
import { JOURNAL, discardJournal, readJournal } from './journal.ts';
import { type Mode, hostInMode } from './mode.ts';
import type { Kinds, Resource } from './resource.ts';
import type { Run } from './run.ts';

/**
 * Removes the resources that the mode keeps, last first, and a dry run only lists the changes. Each is compared only when
 * the one before is gone: stopping pods frees their mounts. It needs no session, and so works on a host whose records are
 * damaged. Call it within `exclusively` if it changes this host.
 */
export async function removeResources(given: Run, kinds: Kinds, mode: Mode, all: Resource[]): Promise<void> {
  const run = { ...given, host: hostInMode(given.host, mode), author: { command: mode.command, ...given.author } };
  const loaded = await loadKinds(kinds, all);
  const resources = select(all, loaded, mode);
  const firstFile = resources.findLast(({ kind }) => loaded.get(kind)?.scope === 'file');
  const remove = async (): Promise<void> => {
    for (const resource of resources.toReversed()) {
      if (resource === firstFile && !mode.dryRun) await abandonJournals(run, kinds);
      const kind = loaded.get(resource.kind);
      const actions = (await kind?.remove?.(resource, run)) ?? [];
      await pMap(actions, (action) => perform(run, mode, [action]), { concurrency: kind?.removesAtOnce ?? 1 });
    }
  };
  await (mode.dryRun ? remove() : enclosed(run, loaded.values(), { resources, view: NO_CHANGES }, remove));
}

/** An interrupted run's backups hold old credentials, which must go too. */
async function abandonJournals({ host: { target } }: Run, kinds: Kinds): Promise<void> {
  for (const path of Object.values(JOURNAL)) {
    const journal = await readJournal(target, kinds, path).catch(allowCode('STATE_UNREADABLE'));
    if (journal) await discardJournal(target, journal, path);
  }
}
