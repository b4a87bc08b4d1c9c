import { type SealedSet, listSets, setObject } from '../../cluster/file-sets.ts';
import { readHistory } from '../../cluster/revisions.ts';
import { applyObject, deleteAt } from '../../kube/objects.apply.ts';
import { objectName } from '../../support/object.ts';
import type { LeaseHolder } from './context.ts';
import { write } from './write.apply.ts';

/** Stores the files of a rollout that is about to begin, and deletes the sets that no revision has. */
export async function storeFileSet(run: LeaseHolder, set: SealedSet): Promise<void> {
  const object = setObject(set);
  await write(run, 'apply', objectName(object), async (api, signal) => {
    const sets = await listSets(api, signal);
    if (!sets.some(({ id }) => id === set.id)) await applyObject(api, object, { ...run, signal });
    const kept = (await readHistory(api, signal)).revisions.map(({ settings }) => settings.files?.id);
    for (const { id, at } of sets) if (id !== set.id && !kept.includes(id)) await deleteAt(api, at, signal);
  });
}
