import { type Api, list } from '../kube/api.ts';
import { listAll } from '../kube/follow.ts';
import { withLabels } from '../kube/objects.ts';
import { listAt } from '../manifests/read-pod.ts';
import { dig } from '../support/data.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import type { Waiting } from '../support/waiting.ts';
import { CREATED_LABEL, isManaged, keyOf } from './addon.ts';
import { BUILT_IN, PRUNED, isWorkload } from './kinds.ts';
import type { Locator } from './locator.observe.ts';

export interface Leftover {
  object: ApiObject;
  path: string;
  /** What it owns goes with it: its pods, or a Service's endpoints. */
  cascades: boolean;
}

/** The objects that an add-on has created, that none has now, and whose deletion loses no data. */
export async function findLeftovers(
  api: Api,
  locate: Locator,
  wanted: ApiObject[],
  waiting: Waiting,
): Promise<Leftover[]> {
  // A manifest may give a namespace to a kind that has none.
  const keys = new Set(wanted.flatMap((object) => [keyOf(object), keyOf(object, '')]));
  const ofKind = async (kind: string): Promise<Leftover[]> => {
    const type = { apiVersion: BUILT_IN.get(kind)!, kind };
    const place = await locate(type);
    const items = place ? await list<ApiObject>(api, withLabels(place.everywhere, CREATED_LABEL), waiting.signal) : [];
    const leftovers: Leftover[] = [];
    for (const object of items.map((item) => ({ ...item, ...type }))) {
      // A copy that somebody has made of such an object has its label, and not its manager.
      if (keys.has(keyOf(object, object.metadata.namespace ?? '')) || !isManaged(object)) continue;
      if (object.metadata.deletionTimestamp) continue;
      const cascades = isWorkload(object) || kind === 'Service';
      const owned = cascades && (await findOwnedData(api, locate, object, waiting.signal));
      const path = `${(await locate(object))!.collection}/${encodeURIComponent(object.metadata.name)}`;
      if (owned)
        waiting.reporter.warn(`${objectName(object)} is not pruned, since ${owned} would go with it.`, 'LEFT_OVER');
      else leftovers.push({ object, path, cascades });
    }
    return leftovers;
  };
  return (await Promise.all(PRUNED.map(ofKind))).flat();
}

async function findOwnedData(
  api: Api,
  locate: Locator,
  owner: ApiObject,
  signal: AbortSignal,
): Promise<string | undefined> {
  const isOwned = ({ metadata }: { metadata?: object }): boolean =>
    listAt(metadata, 'ownerReferences').some((reference) => dig(reference, 'uid') === owner.metadata.uid);
  for (const kind of ['PersistentVolumeClaim', 'StatefulSet', 'Secret', 'ConfigMap']) {
    const place = await locate({ apiVersion: BUILT_IN.get(kind)!, kind, metadata: owner.metadata });
    const [found] = place ? (await listAll<ApiObject>(api, place.collection, isOwned, signal)).items : [];
    if (found) return objectName({ ...found, kind });
  }
  return undefined;
}
