// A config file says what its author has changed since it was last applied. All else is the cluster's to say.
import { isDeepStrictEqual } from 'node:util';
import { type Fields, dig, isFields } from '../support/data.ts';

/** A setting that the file and the cluster have each changed, to different values. Undefined is not set. */
export interface Conflict {
  /** Its keys, and the names of the entries of lists. */
  path: string[];
  inFile: unknown;
  inCluster: unknown;
}

/** Makes in `live` the changes from `applied` to `file`. In a conflict the result has the file's value. */
export function mergeSettings(applied: Fields, file: Fields, live: Fields): { merged: Fields; conflicts: Conflict[] } {
  const conflicts: Conflict[] = [];
  const merge = (path: string[], given: unknown[]): unknown => {
    const [before, inFile, inCluster] = given;
    if (isDeepStrictEqual(before, inFile) || isDeepStrictEqual(inFile, inCluster)) return inCluster;
    const present = given.filter((value) => value !== undefined);
    const shape = shapeOf(path.at(-1) ?? '', present);
    if (!shape) {
      if (!isDeepStrictEqual(before, inCluster)) conflicts.push({ path, inFile, inCluster });
      return inFile;
    }
    const parts = given.map((value) => (value === undefined ? new Map<string, unknown>() : shape.open(value)));
    // Where the cluster has no change of its own, the file's order counts too.
    const keys = (isDeepStrictEqual(before, inCluster) ? [1, 2] : [2, 1]).flatMap((index) => [...parts[index]!.keys()]);
    const valuesOf = (key: string): unknown[] => parts.map((part) => part.get(key));
    const entries = [...new Set(keys)]
      .map((key): [string, unknown] => [key, merge([...path, key], valuesOf(key))])
      .filter(([, value]) => value !== undefined);
    return entries.length > 0 || (inFile !== undefined && inCluster !== undefined) ? shape.close(entries) : undefined;
  };
  return { merged: (merge([], [applied, file, live]) ?? {}) as Fields, conflicts };
}

interface Shape {
  open(value: unknown): Map<string, unknown>;
  close(entries: [string, unknown][]): unknown;
}

function shapeOf(field: string, values: unknown[]): Shape | undefined {
  if (values.every(isFields)) return MAPPING;
  if (!values.every(Array.isArray)) return undefined;
  if (/^extra(Args|Envs|Volumes)$/.test(field)) return listBy((item) => String(dig(item, 'name')));
  return field.endsWith('SANs') ? listBy(String) : undefined;
}

const MAPPING: Shape = { open: (value) => new Map(Object.entries(value as Fields)), close: Object.fromEntries };

/** An arg may be repeated, and all of one name are one setting. */
const listBy = (nameOf: (item: unknown) => string): Shape => ({
  open(value) {
    const groups = new Map<string, unknown[]>();
    for (const item of value as unknown[]) groups.set(nameOf(item), [...(groups.get(nameOf(item)) ?? []), item]);
    return groups;
  },
  close: (entries) => entries.flatMap(([, items]) => items),
});
