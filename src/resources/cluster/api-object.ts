import { isDeepStrictEqual } from 'node:util';
import { applyObject, covers, objectPath } from '../../cluster/apply.ts';
import type { Change, Kind } from '../../engine/resource.ts';
import { adminClient } from '../../state/admin.ts';
import { type Fields, dig, digString, mergeFields } from '../../support/data.ts';
import { type ApiObject, objectName } from '../../support/object.ts';
import { parseYamlFields, toYaml } from '../../support/yaml.ts';
import { type AdminResource, askFor } from './admin-api.ts';

/** What becomes of an object that exists. */
export interface ObjectUpdate {
  /** A merge patch for the object. */
  update?: Fields;
  /** For a ConfigMap: a merge patch for the YAML under each of these keys. */
  dataPatches?: Record<string, Fields>;
}

/** An object in the cluster. Fields that it does not name are left as they are. */
export interface ApiObjectResource extends AdminResource, ObjectUpdate {
  object: ApiObject;
  /** An earlier run applied it as it is now, so an administrator's edit or deletion stands. */
  isDone?: boolean;
}

function updateFor({ object, update = {}, dataPatches = {} }: ApiObjectResource, live: ApiObject): ApiObject {
  const patched = Object.entries(dataPatches).flatMap(([key, patch]) => {
    const present = parseYamlFields(digString(live, 'data', key) ?? '');
    const merged = present && mergeFields(present, patch);
    if (merged && isDeepStrictEqual(merged, present)) return [];
    return [[key, merged ? toYaml(merged) : dig(object, 'data', key)] as const];
  });
  const data = patched.length > 0 && { data: Object.fromEntries(patched) };
  return { ...mergeFields(object, update), ...data } as ApiObject;
}

export const kind: Kind<ApiObjectResource, Change & { isAbsent?: boolean }> = {
  scope: 'cluster',
  async compare(resource, view) {
    const { object, kubeconfig, isDone } = resource;
    if (isDone) return [];
    const path = objectPath(object);
    const asked = await askFor<ApiObject>(view, path, kubeconfig);
    const live = asked?.answer && (mergeFields(asked.answer, { metadata: { managedFields: null } }) as ApiObject);
    const update = live && updateFor(resource, live);
    if (live && covers(live, update)) return [];
    // Only a dry run reads these, and a new cluster has some forty objects.
    const diff = {
      name: path,
      get before() {
        return live && toYaml(live);
      },
      get after() {
        return toYaml(live && update ? mergeFields(live, update) : object);
      },
    };
    return [{ action: live ? 'update' : 'create', target: objectName(object), diff, isAbsent: asked && !live }];
  },
  async apply(resource, [change], step) {
    const options = { updateOf: (live: ApiObject) => updateFor(resource, live), isAbsent: change?.isAbsent };
    const { action } = await applyObject(await adminClient(step, resource.kubeconfig), resource.object, step, options);
    return action ? [{ action, target: objectName(resource.object) }] : [];
  },
};
