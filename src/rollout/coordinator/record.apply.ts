import type { Api } from '../../kube/api.ts';
import { collectionPath } from '../../kube/objects.ts';
import { ROLLOUT_PATH, type Rollout, readRollout, rolloutObject } from '../record.ts';

export type RecordUpdate = (current: Rollout | undefined) => Rollout | undefined;

/** Fails with a conflict if somebody else writes the record between the read and the write. */
export async function writeRecord(api: Api, next: RecordUpdate, signal: AbortSignal): Promise<Rollout | undefined> {
  const current = await readRollout(api, signal);
  const rollout = next(current?.rollout);
  if (!rollout) return current?.rollout;
  const body = rolloutObject({ rollout, resourceVersion: current?.resourceVersion });
  await api.call(current ? 'PUT' : 'POST', current ? ROLLOUT_PATH : collectionPath(body), { body, signal });
  return rollout;
}
