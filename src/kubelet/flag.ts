// Reads and writes flags as text. flags.render.ts decides which flags a kubelet gets.
import { splitPair } from './labels.ts';

/** One flag of the kubelet, without its dashes. `origin` is the option, file or fact that it came from. */
export interface Flag {
  name: string;
  value: string;
  origin: string;
}

/** A flag whose value is undefined is left out. */
export const toFlags = (values: Record<string, string | undefined>, origin: string): Flag[] =>
  Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [{ name, value, origin }]));

export const formatFlag = ({ name, value }: Flag): string => `--${name}=${value}`;

/** The value that the kubelet ends up with, which is the last one. */
export const flagValue = (flags: Flag[], name: string): string | undefined =>
  flags.findLast((flag) => flag.name === name)?.value;

/** The items of a value such as `a=1,b=2`. */
export const splitList = (value: string): string[] =>
  value
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);

export const parseGates = (value: string): [gate: string, enabled: string][] =>
  splitList(value).map((item) => splitPair(item).map((part) => part.trim()) as [string, string]);

/** The flags on a command line, written `--a=b`, `--a b` or `--a`. The kubelet reads `_` in a name as `-`. */
export function parseFlags(words: { text: string; origin: string }[]): Flag[] {
  return words.flatMap(({ text, origin }, index) => {
    if (!text.startsWith('-')) return [];
    const [name, value] = splitPair(text.replace(/^--?/, ''));
    const next = words[index + 1]?.text;
    const following = next === undefined || next.startsWith('-') ? 'true' : next;
    return [{ name: name.replaceAll('_', '-'), value: text.includes('=') ? value : following, origin }];
  });
}

/** For JSON output: a name's value, or its values in order when it is repeated. */
export function toFlagMap(flags: Flag[]): Record<string, string | string[]> {
  const map = new Map<string, string | string[]>();
  for (const { name, value } of flags) map.set(name, map.has(name) ? [map.get(name) ?? [], value].flat() : value);
  return Object.fromEntries(map);
}
