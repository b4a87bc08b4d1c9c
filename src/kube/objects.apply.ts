import { type Fields, isFields } from '../support/data.ts';
import { RetryableError } from '../support/errors.ts';
import type { ApiObject } from '../support/object.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import { allowStatus, type Api, find, hasStatus } from './api.ts';

export function collectionPath({ apiVersion, kind, metadata: { namespace } }: ApiObject): string {
  const group = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${group}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase()}s`;
}

export const objectPath = (object: ApiObject): string => `${collectionPath(object)}/${object.metadata.name}`;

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
    try {
      const object = await api.call<ApiObject>(live ? 'PATCH' : 'POST', path, { body: update ?? wanted, signal });
      return { action: live ? 'update' : 'create', object };
    } catch (error) {
      // Another writer came first, or a new API server has yet to make the namespace.
      if (!hasStatus(error, 404, 409)) throw error;
      throw new RetryableError('API_NOT_READY', error.message, 'Run the command again.');
    }
  };
  return retry(waiting, attempt, 50);
}

/** Deletes what is at a path, and says whether it was there. */
export const deleteAt = async (api: Api, path: string, signal: AbortSignal): Promise<boolean> =>
  (await api.call('DELETE', path, { signal }).catch(allowStatus(404))) !== undefined;

/** The server adds defaults, and drops empty values. */
export function covers(live: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return items.length === wanted.length && wanted.every((item, index) => covers(items[index], item));
  }
  if (isFields(wanted)) {
    const fields: Fields = isFields(live) ? live : {};
    return Object.entries(wanted).every(([key, value]) => value === undefined || covers(fields[key], value));
  }
  return live === wanted || (live === undefined && !wanted);
}
