// The pieces that the schemas are built from.
import { closest, distance } from 'fastest-levenshtein';
import * as z from 'zod/mini';
import type { Arg } from '../../manifests/cluster.ts';
import { isFields } from '../../support/data.ts';
import { quoted } from '../../support/text.ts';
import { BadValue, readChoice, readDuration, readFlagName, readLine } from '../values.ts';

export function nearest(name: string, known: string[]): { name: string; distance: number } {
  const lowered = known.map((key) => key.toLowerCase());
  const given = name.slice(0, 100).toLowerCase();
  const match = closest(given, lowered);
  return { name: known[lowered.indexOf(match)] ?? '', distance: distance(given, match) };
}

export const unknownKey = (key: string, known: string[]): string =>
  `unknown key ${quoted(key)}; the nearest known one is ${quoted(nearest(key, known).name)}`;

/** A key close to a known one is a slip. Any other may belong to a newer program, which will check it. */
export const isMisspelt = (key: string, known: string[]): boolean =>
  !known.includes(key) && nearest(key, known).distance <= Math.min(3, key.length / 3);

/** As in Kubernetes, a field that is null or has no value is not set. One that is not `known` stays, to be refused. */
export function dropNulls(value: unknown, known?: object): unknown {
  if (!isFields(value)) return value;
  const isKept = ([key, inner]: [string, unknown]): boolean =>
    inner !== null || (!!known && !Object.hasOwn(known, key));
  return Object.fromEntries(Object.entries(value).filter(isKept));
}

const MAX_NAMED = 3;

function unknownKeys(keys: string[], known: string[]): string {
  const more = keys.length > MAX_NAMED ? [`and ${keys.length - MAX_NAMED} more unknown keys`] : [];
  return [...keys.slice(0, MAX_NAMED).map((key) => unknownKey(key, known)), ...more].join('; ');
}

type Shape = Record<string, z.ZodMiniType>;
type Partial<S extends Shape> = { [K in keyof S]?: z.output<S[K]> };

/** A mapping of known keys, all optional: another file or a flag may give the rest. */
export function mapping<S extends Shape>(shape: S): z.ZodMiniType<Partial<S>> {
  const optional = Object.fromEntries(Object.entries(shape).map(([key, schema]) => [key, z.optional(schema)]));
  const object = z.strictObject(optional, {
    error: (issue) => (issue.code === 'unrecognized_keys' ? unknownKeys(issue.keys, Object.keys(shape)) : undefined),
  });
  return z.pipe(
    z.transform((value) => dropNulls(value, shape)),
    object,
  ) as z.ZodMiniType<Partial<S>>;
}

/** Built when it is first used. That takes milliseconds for a whole document, and a run reads few of the kinds. */
export const lazyMapping = <S extends Shape>(shape: () => S): z.ZodMiniType<Partial<S>> =>
  z.lazy(() => mapping(shape()));

/** Passes a schema's output through a reader, whose `BadValue` becomes a problem at that place. */
export function refine<In, Out>(schema: z.ZodMiniType<In>, read: (value: In) => Out): z.ZodMiniType<Out> {
  const reader = z.transform((value: In, context) => {
    try {
      return read(value);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      context.issues.push({ code: 'custom', message: error.message, input: value });
      return z.NEVER;
    }
  });
  return z.pipe(schema, reader as never);
}

const scalar = z.union([z.string(), z.number(), z.boolean(), z.null()], {
  error: 'expected text, not a list or mapping',
});

/** Text, also where YAML took it for a number or a boolean. */
export function text(): z.ZodMiniType<string>;
export function text<T>(read: (text: string) => T): z.ZodMiniType<T>;
export function text(read: (text: string) => unknown = readLine): z.ZodMiniType {
  return refine(scalar, (value) => read(String(value ?? '')));
}

/** As `text`, but empty means not set, which is how kubeadm prints an unset field. */
export const unlessEmpty = <T>(read: (text: string) => T): z.ZodMiniType<T | undefined> =>
  text((value) => (value === '' ? undefined : read(value)));

export function choice<T extends string>(...choices: T[]): z.ZodMiniType<T> {
  const schema = text(readChoice(...choices));
  z.globalRegistry.add(schema, { enum: choices });
  return schema;
}

export function choiceOrEmpty<T extends string>(...choices: T[]): z.ZodMiniType<T | undefined> {
  const schema = unlessEmpty(readChoice(...choices));
  z.globalRegistry.add(schema, { enum: [...choices, ''] });
  return schema;
}

/** Every scalar may be written as text, so the JSON Schema has its meaning only in the title. */
function titled<T>(title: string, schema: z.ZodMiniType<T>): z.ZodMiniType<T> {
  z.globalRegistry.add(schema, { title });
  return schema;
}

export const duration = titled('duration', text(readDuration));

// Kubernetes reads YAML 1.1, where these words are booleans.
export const boolean = titled(
  'boolean',
  text((value) => {
    if (/^(true|yes|on|y)$/i.test(value)) return true;
    if (/^(false|no|off|n)$/i.test(value)) return false;
    throw new BadValue(`expected true or false; found ${quoted(value)}`);
  }),
);

export const integer = (min = Number.MIN_SAFE_INTEGER, max = Number.MAX_SAFE_INTEGER): z.ZodMiniType<number> =>
  titled(
    'integer',
    text((value) => {
      if (/^-?(0|[1-9]\d*)$/.test(value) && Number(value) >= min && Number(value) <= max) return Number(value);
      const range = max === Number.MAX_SAFE_INTEGER ? '' : ` from ${min} to ${max}`;
      throw new BadValue(`expected a whole number${range}; found ${quoted(value)}`);
    }),
  );

export const list = <T>(item: z.ZodMiniType<T>): z.ZodMiniType<T[]> => z.array(item);

/** As `list`, but empty means not set. */
export const listUnlessEmpty = <T>(item: z.ZodMiniType<T>): z.ZodMiniType<T[] | undefined> =>
  refine(list(item), (items) => (items.length > 0 ? items : undefined));

export const map = <T>(value: z.ZodMiniType<T>): z.ZodMiniType<Record<string, T>> => z.record(z.string(), value);

const arg = refine(mapping({ name: text(readFlagName), value: text() }), ({ name, value = '' }): Arg => {
  if (!name) throw new BadValue('expected a name and a value');
  return { name, value };
});

const asArgList = (value: unknown): unknown =>
  isFields(value) ? Object.entries(value).map(([name, inner]) => ({ name, value: inner })) : value;

/** Extra arguments, as the map of v1beta2 and v1beta3 or the list of v1beta4, in any version. */
export const extraArgs: z.ZodMiniType<Arg[]> = z.pipe(z.transform(asArgList), z.array(arg));
z.globalRegistry.add(extraArgs, { title: 'extra args', type: ['array', 'object'] });
