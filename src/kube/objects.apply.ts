import type { ApiObject } from '../support/object.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import { allowStatus, type Api, find, retryOnStatus } from './api.ts';
import { collectionPath, covers, objectPath } from './objects.ts';

export interface Applied {
  action?: 'create' | 'update';
  /** The object as the server has it. */
  object: ApiObject;
}

export interface ApplyOptions {
  /** What to lay over an object that exists. */
  updateOf?: (live: ApiObject) => ApiObject;
  /** Spares the first look. */
  isAbsent?: boolean;
}

/** Creates an object, or updates the one that exists. Fields that the update does not name are left as they are. */
export function applyObject(api: Api, wanted: ApiObject, waiting: Waiting, how: ApplyOptions = {}): Promise<Applied> {
  let { isAbsent } = how;
  const { signal } = waiting;
  const attempt = async (): Promise<Applied> => {
    const live = isAbsent ? undefined : await find<ApiObject>(api, objectPath(wanted), signal);
    const update = live && (how.updateOf?.(live) ?? wanted);
    isAbsent = false;
    if (live && covers(live, update)) return { object: live };
    const path = live ? objectPath(wanted) : collectionPath(wanted);
    const writing = api.call<ApiObject>(live ? 'PATCH' : 'POST', path, { body: update ?? wanted, signal });
    // Another writer may have come first, or a new API server has yet to make the namespace.
    return { action: live ? 'update' : 'create', object: await writing.catch(retryOnStatus([404, 409])) };
  };
  return retry(waiting, attempt, 50);
}

/** Deletes what is at a path, and says whether it was there. */
export const deleteAt = async (api: Api, path: string, signal: AbortSignal): Promise<boolean> =>
  (await api.call('DELETE', path, { signal }).catch(allowStatus(404))) !== undefined;
