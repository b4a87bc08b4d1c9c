import { isDeepStrictEqual } from 'node:util';
import type { Change, Kind } from '../engine/resource.ts';
import { applyObject } from '../kube/objects.apply.ts';
import { covers, objectPath } from '../kube/objects.ts';
import { APPROVERS_ANNOTATION } from '../manifests/rbac.render.ts';
import { adminClient } from '../state/admin.ts';
import { type Fields, diffFields, dig, digString, mergeFields } from '../support/data.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { mergeThreeWay } from '../support/three-way.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';
import { type AdminResource, askFor } from './admin-api.ts';
import { withRevision } from './revisions.ts';

/** What becomes of an object that exists. */
export interface ObjectUpdate {
  /** A merge patch for the object. */
  update?: Fields;
  /** For a ConfigMap: a merge patch for the YAML under each of these keys. */
  dataPatches?: Record<string, Fields>;
  /** In place of both: only what differs from this changes, and an object that is gone stays so. */
  from?: ApiObject;
  /** With `from`: so does a field that somebody has given a third value. */
  keepsEdits?: boolean;
}

/** An object in the cluster. Fields that it does not name are left as they are. */
export interface ApiObjectResource extends AdminResource, ObjectUpdate {
  object: ApiObject;
}

function updateFor(resource: ApiObjectResource, live: ApiObject): ApiObject {
  const { object, from, keepsEdits, update = {}, dataPatches = {} } = resource;
  // Only the control planes that approve joins give the controller manager's binding its subjects back.
  if (dig(live, 'metadata', 'annotations', APPROVERS_ANNOTATION)) return mergeInto({}, {});
  if (from) {
    const patch = diffFields(live, mergeThreeWay(from, object, live, keepsEdits ? 'live' : 'change') as Fields);
    // A list is replaced whole, so the patch holds only for the version that was read.
    return mergeInto(patch, { resourceVersion: live.metadata.resourceVersion });
  }
  const patched = Object.entries(dataPatches).flatMap(([key, patch]) => {
    const present = parseYamlFields(digString(live, 'data', key) ?? '');
    const merged = present && mergeFields(present, patch);
    if (merged && isDeepStrictEqual(merged, present)) return [];
    return [[key, merged ? toYaml(merged) : dig(object, 'data', key)] as const];
  });
  const data = patched.length > 0 && { data: Object.fromEntries(patched) };
  return { ...mergeFields(object, update), ...data } as ApiObject;
}

const mergeInto = (patch: Fields, metadata: Fields): ApiObject =>
  ({ ...patch, metadata: { ...(patch.metadata as Fields), ...metadata } }) as ApiObject;

// Access rules stay: the certificates of other nodes may rely on them.
const goesBack = ({ kind }: ApiObject): boolean => ['ConfigMap', 'Deployment', 'DaemonSet'].includes(kind);

/** Without what the server keeps for itself. */
function essenceOf({ apiVersion, kind, metadata: { name, namespace }, data, spec }: ApiObject): ApiObject {
  return { apiVersion, kind, metadata: { name, namespace }, data, spec };
}

export const kind: Kind<ApiObjectResource, Change & { isAbsent?: boolean }> = {
  scope: 'cluster',
  around: withRevision,
  async compare(resource, view) {
    const { object, kubeconfig, isDone } = resource;
    // An administrator's later edit or deletion stands.
    if (isDone) return [];
    const path = objectPath(object);
    const asked = await askFor<ApiObject>(view, path, kubeconfig);
    const live = asked?.answer && (mergeFields(asked.answer, { metadata: { managedFields: null } }) as ApiObject);
    const update = live && updateFor(resource, live);
    if (live ? covers(live, update) : asked && resource.from) return [];
    const after = live && update && (mergeFields(live, update) as ApiObject);
    // Only a dry run reads these, and a new cluster has some forty objects.
    const diff = {
      name: path,
      get before() {
        return live && toYaml(live);
      },
      get after() {
        return toYaml(after ?? object);
      },
    };
    const { kind, id } = resource;
    const previous =
      after && goesBack(live)
        ? { kind, id, object: essenceOf(live), from: essenceOf(after), keepsEdits: true }
        : undefined;
    const action = live || resource.from ? 'update' : 'create';
    return [{ action, target: objectName(object), diff, previous, isAbsent: asked && !live }];
  },
  async apply(resource, [change], step) {
    const options = { updateOf: (live: ApiObject) => updateFor(resource, live), isAbsent: change?.isAbsent };
    const { action } = await applyObject(await adminClient(step, resource.kubeconfig), resource.object, step, options);
    return action ? [{ action, target: objectName(resource.object) }] : [];
  },
};
