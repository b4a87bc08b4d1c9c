import { readHistory } from '../cluster/revisions.ts';
import type { Api } from '../kube/api.ts';
import { applyObject, deleteAt } from '../kube/objects.apply.ts';
import type { Waiting } from '../support/waiting.ts';
import { type Copy, copyObject, copyPath, listCopies } from './copies.ts';

/** Stores those that the cluster lacks, and deletes the copies that neither these nor any revision has. */
export async function storeCopies(api: Api, copies: Copy[], waiting: Waiting): Promise<void> {
  const { signal } = waiting;
  const present = (await listCopies(api, signal)).map(({ id }) => id);
  for (const copy of copies) if (!present.includes(copy.id)) await applyObject(api, copyObject(copy), waiting);
  const { revisions } = await readHistory(api, signal);
  const kept = [
    ...copies.map(({ id }) => id),
    ...revisions.flatMap(({ settings }) => Object.values(settings.addons ?? {})),
  ];
  for (const id of present) if (!kept.includes(id)) await deleteAt(api, copyPath(id), signal);
}
