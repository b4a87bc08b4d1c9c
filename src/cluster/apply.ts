import { type Fields, isFields } from '../support/data.ts';
import { NotYet } from '../support/errors.ts';
import type { ApiObject } from '../support/object.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import { type Api, find, hasStatus } from './api.ts';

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

/** What to lay over an object that exists. */
export type Update = (live: ApiObject) => ApiObject;

/**
 * Creates an object, or updates the one that exists. Fields that the update does not name are left as they are.
 * `isAbsent` spares the first look.
 */
export function applyObject(
  api: Api,
  wanted: ApiObject,
  waiting: Waiting,
  { updateOf = () => wanted, isAbsent = false }: { updateOf?: Update; isAbsent?: boolean } = {},
): Promise<Applied> {
  const { signal } = waiting;
  const attempt = async (): Promise<Applied> => {
    const live = isAbsent ? undefined : await find<ApiObject>(api, objectPath(wanted), signal);
    const update = live && updateOf(live);
    isAbsent = false;
    if (live && covers(live, update)) return { object: live };
    const [method, path] = live
      ? (['PATCH', objectPath(wanted)] as const)
      : (['POST', collectionPath(wanted)] as const);
    try {
      return {
        action: live ? 'update' : 'create',
        object: await api.call(method, path, { body: update ?? wanted, signal }),
      };
    } catch (error) {
      // Another writer came first, or a new API server has yet to make the namespace.
      if (!hasStatus(error, 404, 409)) throw error;
      throw new NotYet('API_NOT_READY', error.message, 'Run the command again.');
    }
  };
  return retry(waiting, attempt, 50);
}

/** Deletes what is at a path, and says whether it was there. */
export async function deleteAt(api: Api, path: string, signal: AbortSignal): Promise<boolean> {
  try {
    await api.call('DELETE', path, { signal });
    return true;
  } catch (error) {
    if (hasStatus(error, 404)) return false;
    throw error;
  }
}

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
