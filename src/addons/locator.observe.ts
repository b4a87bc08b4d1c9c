import { type Api, find } from '../kube/api.ts';
import type { ApiObject } from '../support/object.ts';

export interface Place {
  collection: string;
  /** Of all namespaces. */
  everywhere: string;
  /** Undefined for a kind that has none. */
  namespace: string | undefined;
}

type Named = Pick<ApiObject, 'apiVersion' | 'kind'> & { metadata?: { namespace?: string } };

/** Undefined while the cluster does not serve that kind. */
export type Locator = (object: Named) => Promise<Place | undefined>;

interface Served {
  resources?: { name: string; kind: string; namespaced: boolean }[];
}

/** It asks once for each API version, so make a new one after CRDs have been applied. */
export function createLocator(api: Api, signal: AbortSignal): Locator {
  const asked = new Map<string, Promise<Served | undefined>>();
  return async ({ apiVersion, kind, metadata }) => {
    const root = apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
    if (!asked.has(root)) asked.set(root, find<Served>(api, root, signal));
    const served = (await asked.get(root))?.resources?.find((item) => item.kind === kind && !item.name.includes('/'));
    if (!served) return undefined;
    const namespace = served.namespaced ? (metadata?.namespace ?? 'default') : undefined;
    const collection = `${root}${namespace ? `/namespaces/${namespace}` : ''}/${served.name}`;
    return { collection, everywhere: `${root}/${served.name}`, namespace };
  };
}
