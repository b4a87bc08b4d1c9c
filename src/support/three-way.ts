import { isDeepStrictEqual } from 'node:util';
import { type Fields, dig, isFields } from './data.ts';
import { parseYamlFields, toYaml } from './yaml.ts';

/**
 * Makes in `live` the change from one value to another, and keeps all else in it. It looks into lists of named items
 * and into text that is YAML. Where `live` has been changed too, `winner` says which stays.
 */
export function mergeThreeWay(from: unknown, to: unknown, live: unknown, winner: 'change' | 'live'): unknown {
  if (isDeepStrictEqual(from, to) || isDeepStrictEqual(to, live)) return live;
  if (isDeepStrictEqual(from, live)) return to;
  for (const { open, close } of CONTAINERS) {
    const before = from === undefined ? {} : open(from);
    const after = open(to);
    const now = open(live);
    if (!before || !after || !now) continue;
    const keys = Object.keys({ ...now, ...after });
    const entries = keys.map(
      (key) => [key, mergeThreeWay(dig(before, key), dig(after, key), dig(now, key), winner)] as const,
    );
    const merged = Object.fromEntries(entries.filter(([, value]) => value !== undefined));
    return isDeepStrictEqual(merged, now) ? live : close(merged);
  }
  return winner === 'live' ? live : to;
}

const CONTAINERS: { open: (value: unknown) => Fields | undefined; close: (fields: Fields) => unknown }[] = [
  { open: (value) => (isFields(value) ? value : undefined), close: (fields) => fields },
  { open: byName, close: Object.values },
  {
    open: (value) => (typeof value === 'string' && value.includes('\n') ? parseYamlFields(value) : undefined),
    close: toYaml,
  },
];

function byName(value: unknown): Fields | undefined {
  if (!Array.isArray(value) || !value.every((item) => typeof dig(item, 'name') === 'string')) return undefined;
  // With a prefix, a name that is a number keeps its place.
  const items = Object.fromEntries(value.map((item: Fields) => [`=${String(item.name)}`, item]));
  return Object.keys(items).length === value.length ? items : undefined;
}
