import type * as z from 'zod/mini';
import { type Fields, dig, isFields } from '../support/data.ts';
import { cut, quoted } from '../support/text.ts';
import { decodeText } from './decode.ts';
import { KINDS, type Kind, OPEN_KINDS, isPassedOn } from './kinds.ts';
import { type Removal, findRemovals } from './named-lists.ts';
import { invalidConfig } from './problems.ts';
import { isMisspelt, nearest, unknownKey } from './schemas/basics.ts';
import { type YamlDocument, parseYamlDocuments } from './yaml-documents.ts';

/** What one document or one option says. Later layers win. */
export interface Layer {
  kind: Kind;
  data: Fields;
  /** Where a value came from: `FILE:LINE`, or the option's name. */
  locate(path: PropertyKey[]): string;
  /** An option, which adds to a file's taints and ignored checks where another file would replace them. */
  isOption?: boolean;
  /** It was not given for this run: an earlier run stored it, or it is one of the files in /etc/nodeboot. */
  keptIn?: 'state' | 'default-file';
  /** The extra arg of lower layers that this one outranks. */
  displaces?: string;
  /** Its volumes and variables replace only those of the same names, as extra args always do. */
  mergesByName?: boolean;
  /** The entries that a rollout takes out. */
  removals?: Removal[];
}

export interface ConfigFile {
  name: string;
  bytes: Buffer;
  /** One of the files in /etc/nodeboot, which the daemon reads again. */
  isDefault?: boolean;
}

/** The checked documents of a file. Throws with every problem in them. */
export function layersOfFile({ name, bytes, isDefault }: ConfigFile): Layer[] {
  const documents = parseYamlDocuments(name, decodeText(name, bytes));
  if (documents.length === 0) {
    const hint = 'Put a document in it, such as a JoinConfiguration, or remove it.';
    throw invalidConfig([`${name}:1: the file is empty`], hint);
  }
  const problems: string[] = [];
  const layers: Layer[] = [];
  for (const document of documents) {
    const layer = identify(document, problems);
    if (!layer) continue;
    if (layers.some(({ kind }) => kind === layer.kind)) {
      problems.push(`${layer.locate(['kind'])}: a second ${layer.kind} in this file; make the two one`);
    }
    layers.push({ ...checkLayer(layer, problems), ...(isDefault && { keptIn: 'default-file' }) });
  }
  if (problems.length > 0) throw invalidConfig(problems);
  return layers;
}

function identify(document: YamlDocument, problems: string[]): Layer | undefined {
  const refuse = (field: string, cause: string): undefined =>
    void problems.push(`${document.locate([field])}: ${cause}`);
  if (!isFields(document.data)) return refuse('kind', 'expected a mapping with apiVersion and kind');
  // Installers name their documents in `metadata`, so that kustomize can patch them.
  const { apiVersion, kind, metadata, ...data } = document.data;
  if (typeof kind !== 'string')
    return refuse('kind', `kind is missing; expected one of ${Object.keys(KINDS).join(', ')}`);
  if (!Object.hasOwn(KINDS, kind)) {
    const near = nearest(kind, Object.keys(KINDS)).name;
    return refuse('kind', `unknown kind ${quoted(kind)}; the nearest known one is ${near}`);
  }
  const { apiVersions } = KINDS[kind as Kind];
  if (!apiVersions.includes(apiVersion as string)) {
    const expected = `a ${kind} has the apiVersion ${apiVersions.join(' or ')}`;
    return refuse('apiVersion', `${expected}; found ${quoted(apiVersion)}`);
  }
  for (const field of Object.keys(data)) {
    if (isPassedOn(kind as Kind, field)) data[field] = dig(document.typed, field);
    const known = OPEN_KINDS[kind as Kind];
    if (known && isMisspelt(field, known)) refuse(field, unknownKey(field, known));
  }
  const found = kind === 'ClusterConfiguration' ? findRemovals(data, document) : { data };
  return { kind: kind as Kind, ...found, locate: (path) => document.locate(path) };
}

/** The layer with its values cleaned. What is wrong with it is added to `problems`. */
export function checkLayer(layer: Layer, problems: string[]): Layer {
  const checked = KINDS[layer.kind].schema.safeParse(layer.data, { error: describeIssue });
  if (checked.success) return { ...layer, data: checked.data };
  for (const issue of checked.error.issues) {
    const path = issue.code === 'unrecognized_keys' ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
    const field = layer.isOption || issue.path.length === 0 ? '' : `${formatPath(issue.path)}: `;
    problems.push(`${layer.locate(path)}: ${field}${issue.message}`);
  }
  return layer;
}

// The value is left out, since a token in the wrong place is still a token.
const describeIssue = (issue: z.core.$ZodRawIssue): string =>
  issue.code === 'invalid_type' && issue.expected === 'array'
    ? 'expected a list'
    : 'expected a mapping of keys to values';

const formatPath = (path: PropertyKey[]): string =>
  path
    .map((step, index) => (typeof step === 'number' ? `[${step}]` : `${index > 0 ? '.' : ''}${cut(String(step), 100)}`))
    .join('');
