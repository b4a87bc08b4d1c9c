// The lists of a ClusterConfiguration whose entries have names. A rollout changes only the entries that its file names.
import { type Fields, dig, digString, isFields, mergeFields } from '../support/data.ts';
import type { YamlDocument } from './yaml-documents.ts';

const OWNERS = [['apiServer'], ['controllerManager'], ['scheduler'], ['etcd', 'local']];
/** With the field whose `null` takes an entry out. */
const LISTS = { extraArgs: 'value', extraEnvs: 'value', extraVolumes: 'hostPath' };

export const isNamedList = (field: string): boolean => Object.hasOwn(LISTS, field);

export interface Removal {
  /** Of the list. */
  path: string[];
  name: string;
}

/** The entries that a document gives as `NAME: null` or as `{name: NAME, value: null}`, and its data as the schema takes it. */
export function findRemovals(
  data: Fields,
  { isNull }: Pick<YamlDocument, 'isNull'>,
): { data: Fields; removals: Removal[] } {
  const removals: Removal[] = [];
  let rest = data;
  for (const owner of OWNERS) {
    for (const [list, field] of Object.entries(LISTS)) {
      const path = [...owner, list];
      const given = dig(data, ...path);
      const names = Array.isArray(given)
        ? given.flatMap((item, index) => (isNull([...path, index, field]) && digString(item, 'name')) || [])
        : Object.keys(isFields(given) ? given : {}).filter((name) => isNull([...path, name]));
      removals.push(...names.map((name) => ({ path, name })));
      // To any other command, such an arg is one with an empty value.
      if (names.length === 0 || list === 'extraArgs') continue;
      const emptied = Array.isArray(given)
        ? without(given, names)
        : Object.fromEntries(names.map((name) => [name, null]));
      rest = withValue(rest, path, isFields(given) && Object.keys(given).length === names.length ? null : emptied);
    }
  }
  return { data: rest, removals };
}

export const withoutEntries = (cluster: Fields, removals: Removal[]): Fields =>
  removals.reduce((fields, { path, name }) => {
    const list = dig(fields, ...path);
    const left = Array.isArray(list) && without(list, [name]);
    return left ? withValue(fields, path, left.length > 0 ? left : null) : fields;
  }, cluster);

const without = (list: unknown[], names: string[]): unknown[] =>
  list.filter((item) => !names.includes(digString(item, 'name') ?? ''));

const withValue = (fields: Fields, path: string[], value: unknown): Fields =>
  mergeFields(fields, path.reduceRight((inner, key) => ({ [key]: inner }), value) as Fields);
