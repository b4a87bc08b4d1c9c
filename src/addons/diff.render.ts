import { isDeepStrictEqual } from 'node:util';
import type { Change } from '../engine/resource.ts';
import { type Fields, dig, isFields, mergeFields } from '../support/data.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { toYaml } from '../support/yaml.ts';
import { isManaged } from './addon.ts';

// kubectl's annotation repeats a Secret's values.
const UNSHOWN = {
  status: null,
  metadata: {
    ...{ managedFields: null, resourceVersion: null, generation: null, uid: null, creationTimestamp: null },
    annotations: { 'kubectl.kubernetes.io/last-applied-configuration': null },
  },
};

function essenceOf(object: ApiObject): Fields {
  const { metadata, ...rest } = mergeFields(object, UNSHOWN) as ApiObject;
  const { annotations, ...others } = metadata;
  return { ...rest, metadata: Object.keys(annotations ?? {}).length > 0 ? metadata : others };
}

/** Undefined if applying has changed, or would change, nothing. */
export function changeOf(before: ApiObject | undefined, after: ApiObject): Change | undefined {
  const from = before && essenceOf(before);
  const to = essenceOf(after);
  if (before && isManaged(before) && isDeepStrictEqual(from, to)) return undefined;
  const change = { action: before ? 'update' : 'create', target: objectName(after) };
  // A new CRD is thousands of lines that nobody reads.
  if (!before && after.kind === 'CustomResourceDefinition') return change;
  const show = (object: Fields, other?: Fields): string =>
    toYaml(after.kind === 'Secret' ? masked(object, other) : object);
  const diff = {
    get before() {
      return from && show(from);
    },
    get after() {
      return show(to, from);
    },
  };
  return { ...change, diff };
}

/** Only which values differ from those of `earlier` can be seen. */
function masked(secret: Fields, earlier?: Fields): Fields {
  const { data } = secret;
  if (!isFields(data)) return secret;
  const mask = (key: string): string =>
    earlier && dig(earlier, 'data', key) !== data[key] ? '(another value)' : '(not shown)';
  return { ...secret, data: Object.fromEntries(Object.keys(data).map((key) => [key, mask(key)])) };
}
