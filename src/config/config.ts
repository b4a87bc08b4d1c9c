import { type Taint, taintId } from '../kubelet/taints.ts';
import type { Arg } from '../manifests/cluster.ts';
import { type Fields, dig, isFields, lastByKey } from '../support/data.ts';
import type { Documents, Kind } from './kinds.ts';
import { type ConfigFile, type Layer, checkLayer, layersOfFile } from './layers.ts';
import { isNamedList } from './named-lists.ts';
import { type Command, MAIN_KIND, type OptionRule, type OptionValues, layersOfOptions } from './options.ts';
import { invalidConfig } from './problems.ts';

/** Files, environment and options, checked and merged. Make one with `parseConfig`; its fields may change. */
export interface Config {
  command: Command;
  documents: Documents;
  layers: Layer[];
  /** Where the default files were read: what the options say over them. */
  overrides?: Documents;
}

export interface ConfigSources {
  /** Low to high. */
  files?: ConfigFile[];
  rules?: OptionRule[];
  options?: OptionValues;
  env?: Record<string, string | undefined>;
  /** The command that has those options, such as `upgrade node`. */
  path?: string;
}

/** Without a command, it is `init` for files that hold an InitConfiguration and no JoinConfiguration, and else `join`. */
export function buildConfig(given: Command | undefined, sources: ConfigSources): Config {
  const { files = [], rules = [], options = {}, env = {} } = sources;
  const fromFiles = files.flatMap(layersOfFile);
  const has = (kind: Kind): boolean => fromFiles.some((layer) => layer.kind === kind);
  const command = given ?? (has('InitConfiguration') && !has('JoinConfiguration') ? 'init' : 'join');

  const problems: string[] = [];
  const fromOptions = layersOfOptions(command, rules, options, env).map((layer) => checkLayer(layer, problems));
  if (problems.length > 0)
    throw invalidConfig([...new Set(problems)], `See 'nodeboot ${sources.path ?? command} --help'.`);
  const config = configOfLayers(command, [...fromFiles, ...fromOptions]);
  return files.some((file) => file.isDefault)
    ? { ...config, overrides: configOfLayers(command, fromOptions).documents }
    : config;
}

/** A config from YAML or JSON text that holds the same documents as a config file. */
export const parseConfig = (command: Command, text: string): Config =>
  buildConfig(command, { files: text.trim() ? [{ name: 'config', bytes: Buffer.from(text) }] : [] });

/** The config that an earlier run stored. */
export function configOfDocuments(command: Command, documents: Documents, origin: string): Config {
  const layers = Object.entries(documents).map(([kind, data]): Layer => ({
    kind: kind as Kind,
    data,
    keptIn: 'state',
    locate: () => origin,
  }));
  return configOfLayers(command, layers);
}

export function configOfLayers(command: Command, layers: Layer[]): Config {
  const documents: Record<string, Fields> = {};
  for (const layer of layers) {
    const registration = dig(documents[MAIN_KIND[command]], 'nodeRegistration');
    if (layer.displaces && isFields(registration) && Array.isArray(registration.kubeletExtraArgs)) {
      registration.kubeletExtraArgs = (registration.kubeletExtraArgs as Arg[]).filter(
        ({ name }) => name !== layer.displaces,
      );
    }
    documents[layer.kind] = mergeLayer(documents[layer.kind] ?? {}, layer.data, layer);
  }
  return { command, documents, layers };
}

function mergeLayer(under: Fields, over: Fields, layer: Layer): Fields {
  const merged = new Map(Object.entries(under));
  for (const [key, value] of Object.entries(over)) {
    const below = merged.get(key);
    if (isFields(value)) merged.set(key, mergeLayer(isFields(below) ? below : {}, value, layer));
    else if (Array.isArray(value) && Array.isArray(below)) merged.set(key, mergeLists(key, below, value, layer));
    else if (value !== undefined) merged.set(key, value);
  }
  return Object.fromEntries(merged);
}

function mergeLists(key: string, under: unknown[], over: unknown[], { isOption, mergesByName }: Layer): unknown[] {
  if (/extraArgs$/i.test(key)) {
    // Feature gates are kept from every layer, to be merged gate by gate.
    const replaced = new Set((over as Arg[]).map(({ name }) => name).filter((name) => name !== 'feature-gates'));
    return [...(under as Arg[]).filter(({ name }) => !replaced.has(name)), ...over];
  }
  if (mergesByName && isNamedList(key)) return lastByKey([...under, ...over] as Arg[], ({ name }) => name);
  if (isOption && key === 'bootstrapTokens') {
    const [first, ...others] = under as Fields[];
    const [given] = over as Fields[];
    return [{ ...first, ...(given?.ttl !== undefined && { expires: undefined }), ...given }, ...others];
  }
  if (isOption && key === 'taints') return lastByKey([...under, ...over] as Taint[], taintId);
  return isOption && key === 'ignorePreflightErrors' ? [...under, ...over] : over;
}

/** The names of the files that say something of the cluster's settings. */
export const filesOf = ({ layers }: Config): string[] => [
  ...new Set(layers.filter(isOfSettingsFile).map((layer) => layer.locate([]).replace(/:\d+$/, ''))),
];

/** What those files say, without the options. */
export const settingsInFiles = ({ command, layers }: Config): SettingsDocuments =>
  configOfLayers(command, layers.filter(isOfSettingsFile)).documents;

export type SettingsDocuments = Pick<Documents, 'ClusterConfiguration' | 'KubeletConfiguration'>;

const isOfSettingsFile = ({ kind, isOption }: Layer): boolean =>
  !isOption && ['ClusterConfiguration', 'KubeletConfiguration'].includes(kind);

/** The option, or the file and line, that gave a value. */
export const originOf = ({ layers }: Config, kind: Kind, ...path: string[]): string =>
  layers.findLast((layer) => layer.kind === kind && dig(layer.data, ...path) !== undefined)?.locate(path) ?? kind;
