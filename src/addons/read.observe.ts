// From the paths that a config names to checked manifests.
import { basename } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.ts';
import { decodeText } from '../config/decode.ts';
import { localPathOf } from '../config/local-path.ts';
import { invalidConfig } from '../config/problems.ts';
import { type YamlDocument, parseYamlDocuments } from '../config/yaml-documents.ts';
import { filesBelow } from '../host/files-below.ts';
import type { Files } from '../host/files.ts';
import { type Fields, dig, digString, isFields, lastByKey } from '../support/data.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { isWithin } from '../support/paths.ts';
import type { Reporter } from '../support/reporter.ts';
import { type Addon, type Manifest, keyOf } from './addon.ts';
import { findProblem } from './check-manifest.ts';
import { pack } from './copies.ts';
import { isCustom } from './kinds.ts';

const MAX_BYTES = 8 * 2 ** 20;
// A CRD's schema nests deeply.
const LIMITS = { tokens: 2_000_000, depth: 128, bytes: 2 * MAX_BYTES, isTypedOnly: true };
const ENDING = /\.(ya?ml|json)$/i;
const FIX = 'Fix that manifest. Nothing was changed.';

/** An add-on's files, as text. */
export interface AddonSource {
  name: string;
  path: string;
  files: { path: string; text: string }[];
}

export function addonPathsOf(config: Config): string[] {
  const paths = config.documents.NodebootConfiguration?.addons ?? [];
  if (paths.includes('')) throw invalidConfig(["An add-on's path is empty"], 'Name a file or a folder.');
  return [...new Set(paths.map((path) => localPathOf(config, path, 'addons')))];
}

export async function readAddonSources(files: Files, paths: string[]): Promise<AddonSource[]> {
  const sources: AddonSource[] = [];
  for (const path of paths) {
    const isFolder = (await files.stat(path))?.type === 'folder';
    const name = basename(path).replace(ENDING, '');
    const twin = sources.find((source) => source.name === name);
    if (twin) throw invalidConfig([`${twin.path} and ${path} would both be the add-on ${name}`], 'Rename one.');
    const found = isFolder ? (await filesBelow(files, path)).filter((file) => ENDING.test(file)) : [path];
    sources.push({ name, path, files: await readTexts(files, path, found) });
  }
  return sources;
}

async function readTexts(files: Files, addon: string, paths: string[]): Promise<AddonSource['files']> {
  const texts: AddonSource['files'] = [];
  let left = MAX_BYTES;
  for (const path of paths) {
    const bytes = await files.readBytes(path, left + 1);
    if (!bytes) throw invalidConfig([`${path}: no such file or folder`], "Check the add-on's path.");
    if ((left -= bytes.length) < 0)
      throw invalidConfig([`${addon}: larger than the limit of 8 MiB`], 'Split it into several add-ons.');
    texts.push({ path, text: decodeText(path, bytes, MAX_BYTES) });
  }
  return texts;
}

export const readAddons = async (files: Files, config: Config): Promise<Addon[]> =>
  parseAddons(await readAddonSources(files, addonPathsOf(config)));

/** For a config that is checked ahead of its run, when an add-on's files may be yet to come. */
export async function checkAddons({ reporter }: { reporter: Reporter }, files: Files, config: Config): Promise<void> {
  const present: string[] = [];
  for (const given of addonPathsOf(config)) {
    // A config below an image's root is named with that root.
    const path = files.root !== '/' && isWithin(given, files.root) ? given.slice(files.root.length) : given;
    if (await files.stat(path)) present.push(path);
    else reporter.warn(`An add-on is not checked: ${path} does not exist.`, 'ASSUMED');
  }
  parseAddons(await readAddonSources(files, present));
}

export function parseAddons(sources: AddonSource[]): Addon[] {
  const problems: string[] = [];
  const addons = sources.map(({ name, path, files }) => {
    const documents = documentsOf(files);
    const before = problems.length;
    const manifests = documents.flatMap((document) => manifestsAt(document, document.typed, [], problems));
    // In place of an earlier version, it would prune everything.
    if (manifests.length === 0 && problems.length === before) problems.push(`${path}: holds no object`);
    return { name, manifests };
  });
  if (problems.length > 0) throw invalidConfig(problems, FIX);
  refuseDuplicates(addons);
  addons.forEach(pack);
  return addons.map((addon) => ({ ...addon, manifests: lastByKey(addon.manifests, ({ object }) => keyOf(object)) }));
}

function documentsOf(files: AddonSource['files']): YamlDocument[] {
  const documents = files.flatMap(({ path, text }) => parseYamlDocuments(path, text, LIMITS));
  let left = LIMITS.bytes;
  const over = documents.find(({ typed }) => (left -= JSON.stringify(typed).length) < 0);
  if (over) throw invalidConfig([`${over.locate([])}: aliases expand the add-on past the limit of 16 MiB`], FIX);
  return documents;
}

function manifestsAt(document: YamlDocument, value: unknown, path: PropertyKey[], problems: string[]): Manifest[] {
  const kind = digString(value, 'kind') ?? '';
  const items = dig(value, 'items');
  if (kind === 'List' || (kind.endsWith('List') && Array.isArray(items))) {
    // The items of a typed list, such as a RoleList, need not repeat what they are.
    const implied = kind !== 'List' && { apiVersion: dig(value, 'apiVersion'), kind: kind.slice(0, -'List'.length) };
    return [items ?? []]
      .flat()
      .flatMap((item, index) => manifestsAt(document, { ...implied, ...item }, [...path, 'items', index], problems));
  }
  const problem = findProblem(value);
  if (problem) problems.push(`${document.locate([...path, ...problem[0]])}: ${problem[1]}`);
  return problem
    ? []
    : [{ object: withoutStringData(withoutHistory(value as ApiObject)), origin: document.locate(path) }];
}

/** What `kubectl get` prints of an object's life in one cluster would fail in another. */
function withoutHistory(object: ApiObject): ApiObject {
  const { uid, resourceVersion, generation, creationTimestamp, managedFields, selfLink, namespace, ...metadata } =
    object.metadata;
  return JSON.parse(
    JSON.stringify({ ...object, metadata: { ...metadata, namespace: namespace || undefined } }),
  ) as ApiObject;
}

/** Server-side apply would keep a key that a later version takes out of stringData. */
function withoutStringData(object: ApiObject): ApiObject {
  const { stringData, ...rest } = object;
  if (isCustom(object) || object.kind !== 'Secret' || !isFields(stringData)) return object;
  const encode = (text: unknown): string => Buffer.from((text as string | null) ?? '').toString('base64');
  const encoded = Object.entries(stringData).map(([key, text]) => [key, encode(text)] as const);
  return { ...rest, data: { ...(object.data as Fields), ...Object.fromEntries(encoded) } };
}

/** Two versions of one object would undo each other at every run. */
export function refuseDuplicates(addons: Addon[]): void {
  const seen = new Map<string, Manifest>();
  const problems = addons
    .flatMap(({ manifests }) => manifests)
    .flatMap((manifest) => {
      const { object, origin } = manifest;
      const other = seen.get(keyOf(object));
      seen.set(keyOf(object), manifest);
      const differs = other && !isDeepStrictEqual(other.object, object);
      return differs ? `${origin}: ${objectName(object)} is also in ${other.origin}, and differs there` : [];
    });
  if (problems.length > 0) throw invalidConfig(problems, 'Keep each object in one place. Nothing was changed.');
}
