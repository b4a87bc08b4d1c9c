import { isDeepStrictEqual } from 'node:util';

/** A parsed YAML or JSON mapping whose fields have not been checked. */
export type Fields = Record<string, unknown>;

export const isFields = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const isEmpty = (fields: object): boolean => Object.keys(fields).length === 0;

/** The value at a path of keys, or undefined where the path leaves the data. */
export const dig = (value: unknown, ...path: string[]): unknown =>
  path.reduce((current, key) => (isFields(current) && Object.hasOwn(current, key) ? current[key] : undefined), value);

export function digString(value: unknown, ...path: string[]): string | undefined {
  const found = dig(value, ...path);
  return typeof found === 'string' ? found : undefined;
}

/** JSON merge patch (RFC 7386): mappings combine, null removes, and anything else replaces. */
export function mergeFields(base: Fields, patch: Fields): Fields {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(patch)) {
    const under = merged.get(key);
    if (value === null) merged.delete(key);
    else if (isFields(value)) merged.set(key, mergeFields(isFields(under) ? under : {}, value));
    else if (value !== undefined) merged.set(key, value);
  }
  return Object.fromEntries(merged);
}

/** The merge patch that turns one mapping into another. */
export function diffFields(from: Fields, to: Fields): Fields {
  const entries = Object.keys({ ...from, ...to }).flatMap((key) => {
    const before = from[key];
    const after = to[key];
    if (isDeepStrictEqual(before, after)) return [];
    return [[key, isFields(before) && isFields(after) ? diffFields(before, after) : (after ?? null)] as const];
  });
  return Object.fromEntries(entries);
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export const toBase64 = (text: string): string => Buffer.from(text).toString('base64');

/** Orders by code unit, as Go does, whatever the locale. */
export const compareText = (a: string, b: string): number => Number(a > b) - Number(a < b);

/** Keeps the last item for each key, in the place of the first. */
export const lastByKey = <T>(items: T[], key: (item: T) => string): T[] => [
  ...new Map(items.map((item) => [key(item), item])).values(),
];
