import { isDeepStrictEqual } from 'node:util';
import { type Fields, isFields } from '../support/data.ts';
import { listAt } from './read-pod.ts';

// The lists of a Pod, Deployment or DaemonSet that merge item by item, and the field that tells their items apart.
const MERGE_KEYS = new Map([
  ['containers', 'name'],
  ['initContainers', 'name'],
  ['env', 'name'],
  ['volumes', 'name'],
  ['imagePullSecrets', 'name'],
  ['resourceClaims', 'name'],
  ['schedulingGates', 'name'],
  ['ports', 'containerPort'],
  ['volumeMounts', 'mountPath'],
  ['volumeDevices', 'devicePath'],
  ['hostAliases', 'ip'],
  ['topologySpreadConstraints', 'topologyKey'],
  ['ownerReferences', 'uid'],
]);

/** Kubernetes' strategic merge patch, with its directives. Throws an Error that says what is wrong with the patch. */
export function strategicMerge(base: Fields, patch: Fields): Fields {
  const { $patch, $retainKeys, ...changes } = patch;
  if ($patch === 'delete') return {};
  if ($patch === 'replace') return strategicMerge({}, changes);
  if ($patch !== undefined && $patch !== 'merge') throw new Error('$patch must be merge, replace or delete');

  const kept = Object.entries(base).filter(([key]) => !Array.isArray($retainKeys) || $retainKeys.includes(key));
  const merged = new Map(kept);
  const entries = Object.entries(changes);
  for (const [key, value] of entries.filter(([key]) => !key.startsWith('$'))) {
    const under = merged.get(key);
    if (value === null) merged.delete(key);
    else if (isFields(value)) merged.set(key, strategicMerge(isFields(under) ? under : {}, value));
    else if (Array.isArray(value)) merged.set(key, mergeList(key, listAt(under), value));
    else merged.set(key, value);
  }
  for (const [key, value] of entries.filter(([key]) => key.startsWith('$'))) {
    const [directive, field = ''] = key.split('/');
    const list = listAt(merged.get(field));
    if (directive === '$setElementOrder') merged.set(field, inOrder(field, list, listAt(value)));
    else if (directive === '$deleteFromPrimitiveList') merged.set(field, without(list, listAt(value)));
    else throw new Error(`${key} is not a directive of a strategic merge patch`);
  }
  return Object.fromEntries(merged);
}

function mergeList(field: string, base: unknown[], patch: unknown[]): unknown[] {
  if (field === 'finalizers') return [...new Set([...patch, ...base])];
  const key = MERGE_KEYS.get(field);
  const items = without(patch, [{ $patch: 'replace' }]);
  if (!key || items.length < patch.length) return items;

  const merged = new Map(base.map((item) => [idOf(field, item), item]));
  for (const item of items) {
    if (!isFields(item) || item[key] === undefined) throw new Error(`each item of ${field} needs its ${key}`);
    const under = merged.get(item[key]);
    if (item.$patch === 'delete') merged.delete(item[key]);
    else merged.set(item[key], strategicMerge(isFields(under) ? under : {}, item));
  }
  return inOrder(field, [...merged.values()], items, base);
}

/** The items that `order` names go in its order. The others keep their place among those that `base` had. */
function inOrder(field: string, items: unknown[], order: unknown[], base = items): unknown[] {
  const rankIn = (list: unknown[], item: unknown): number =>
    list.findIndex((other) => idOf(field, other) === idOf(field, item));
  const named = items.filter((item) => rankIn(order, item) >= 0).sort((a, b) => rankIn(order, a) - rankIn(order, b));
  const others = items.filter((item) => rankIn(order, item) < 0);
  const result: unknown[] = [];
  for (const item of named) {
    while (others.length > 0 && rankIn(base, others[0]) < rankIn(base, item)) result.push(others.shift());
    result.push(item);
  }
  return [...result, ...others];
}

const idOf = (field: string, item: unknown): unknown => (isFields(item) ? item[MERGE_KEYS.get(field) ?? ''] : item);

const without = (list: unknown[], unwanted: unknown[]): unknown[] =>
  list.filter((item) => !unwanted.some((other) => isDeepStrictEqual(item, other)));
