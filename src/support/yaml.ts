import { type ScalarTag, type SchemaOptions, type Tags, parse, stringify } from 'yaml';
import { type Fields, isFields } from './data.ts';
import { memoize } from './memoize.ts';

const scalar = (name: string, test: RegExp, resolve: (text: string) => unknown): ScalarTag => ({
  tag: `tag:yaml.org,2002:${name}`,
  default: true,
  test,
  resolve,
});

function readInteger(text: string): number {
  const digits = text.replaceAll(/[-+_]/g, '').replace(/^0(?=[0-7]+$)/, '0o');
  return (text.startsWith('-') ? -1 : 1) * Number(digits);
}

// Go's parser follows YAML 1.1, but has no base 60, takes every prefix of a Go number, and ignores any underscore in one.
const KUBERNETES_SCALARS = [
  scalar('null', /^(?:~|[Nn]ull|NULL)?$/, () => null),
  scalar('bool', /^(?:[Yy]|[Yy]es|YES|[Oo]n|ON|[Tt]rue|TRUE)$/, () => true),
  scalar('bool', /^(?:[Nn]|[Nn]o|NO|[Oo]ff|OFF|[Ff]alse|FALSE)$/, () => false),
  scalar('int', /^(?:[-+]_*)?(?:0_*(?:x_*[\da-f][\da-f_]*|o_*[0-7][0-7_]*|b_*[01][01_]*)|\d[\d_]*)$/i, readInteger),
  scalar('float', /^(?:[-+]_*)?(?:\._*\d[\d_]*|\d[\d_]*(?:\.[\d_]*)?)(?:e_*(?:[-+]_*)?\d[\d_]*)?$/i, (text) =>
    Number(text.replaceAll('_', '')),
  ),
];

/** Gives a bare word the type that Kubernetes does: `yes` is true, and `0750` is 488. */
export const AS_KUBERNETES: SchemaOptions = { schema: 'failsafe', customTags: KUBERNETES_SCALARS, merge: true };

// A YAML 1.1 parser takes some of these for line breaks, and refuses the others unless they are escaped.
const UNPRINTABLE = /[\u007F-\u009F\u2028\u2029\uFEFF\uFFFE\uFFFF]/g;
// Tabs and blank lines at the start of a block, and words that mean something to one such parser or another.
const AMBIGUOUS = /\t|^\s.*\n|^\n|^(?:<<|=|0b[-+][01]+)$/;

const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

const withSafeStrings = (tags: Tags): Tags => [
  {
    tag: 'tag:yaml.org,2002:str',
    default: true,
    resolve: String,
    identify: (value) => typeof value === 'string' && (AMBIGUOUS.test(value) || value.search(UNPRINTABLE) >= 0),
    stringify: ({ value }) => JSON.stringify(value).replaceAll(UNPRINTABLE, escape),
  },
  ...tags.filter((tag) => typeof tag === 'string' || !tag.tag.endsWith(':merge')),
];

/** YAML in which Kubernetes and cloud-init read every string back as it was. */
export function toYaml(value: unknown): string {
  const style = { sortMapEntries: true, indentSeq: false, lineWidth: 0, aliasDuplicateObjects: false };
  return stringify(value, { version: '1.1', compat: KUBERNETES_SCALARS, customTags: withSafeStrings, ...style });
}

const parseFields = memoize((text): Fields | undefined => {
  try {
    const value: unknown = parse(text, { ...AS_KUBERNETES, logLevel: 'error', prettyErrors: false, uniqueKeys: false });
    return isFields(value) ? value : undefined;
  } catch {
    return undefined;
  }
});

/** The mapping in a document, as Kubernetes reads it, or undefined when the text holds none. */
export const parseYamlFields = (text: string): Fields | undefined => structuredClone(parseFields(text));
