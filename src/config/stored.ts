// The config of a node, from what an earlier run stored and what is given now.
import { isDeepStrictEqual } from 'node:util';
import { type Fields, dig } from '../support/data.ts';
import { STATE_FILE } from '../support/paths.ts';
import { type Config, configOfDocuments, configOfLayers } from './config.ts';
import type { Documents, Kind } from './kinds.ts';
import { type ConfigFile, type Layer, layersOfFile } from './layers.ts';
import { MAIN_KIND, NODE_OPTIONS } from './options.ts';
import { storedOptions } from './print.ts';

export interface StoredInputs {
  command: 'join' | 'init';
  inputs: Documents;
  overrides?: Documents;
}

function layerOf({ command }: StoredInputs, kind: string, data: Fields, displaces?: string): Layer {
  const locate = (): string => `the options of ${command} in ${STATE_FILE}`;
  return { kind: kind as Kind, data, displaces, isOption: true, keptIn: 'state', locate };
}

/** The config that the node runs with. */
export const configInUse = ({ command, inputs, overrides }: StoredInputs): Config => ({
  ...configOfDocuments(command, inputs, STATE_FILE),
  overrides,
});

/** The config files as they are now, under the options that the node was joined with. Without files, nothing changes. */
export function configWanted(stored: StoredInputs, files: ConfigFile[]): Config {
  if (files.length === 0) return configInUse(stored);
  const { command, overrides = stored.inputs } = stored;
  const displacing = NODE_OPTIONS.flatMap(({ kind = MAIN_KIND[command], field, displaces }) =>
    displaces && dig(overrides[kind], ...String(field).split('.')) !== undefined
      ? [layerOf(stored, kind, {}, displaces)]
      : [],
  );
  const given = Object.entries(overrides).map(([kind, data]) => layerOf(stored, kind, data));
  return { ...configOfLayers(command, [...files.flatMap(layersOfFile), ...displacing, ...given]), overrides };
}

/** For a join on a node that init made, or the reverse: what this command says, over all that the other one did. */
export function mergeWithStored(config: Config, stored: StoredInputs): Config {
  const from = MAIN_KIND[config.command];
  const to = MAIN_KIND[stored.command];
  const over = (documents: Documents, layers: Layer[]): Config => {
    // An init takes the cluster's settings from the cluster.
    const isKept = (kind: string): boolean => config.command === 'join' || kind !== 'ClusterConfiguration';
    const kept = Object.entries(documents).flatMap(([kind, data]) => (isKept(kind) ? layerOf(stored, kind, data) : []));
    const moved = layers.flatMap(({ data: { nodeRegistration, patches }, ...layer }) =>
      layer.kind === from ? { ...layer, kind: to, data: { nodeRegistration, patches } } : [],
    );
    return configOfLayers(stored.command, [...kept, ...layers, ...moved]);
  };
  const options = config.overrides ? config.layers.filter(({ isOption }) => isOption) : config.layers;
  const overrides = stored.overrides && over(stored.overrides, options).documents;
  return { ...over(stored.inputs, config.layers), overrides };
}

export const asStored = (value: unknown): unknown => JSON.parse(JSON.stringify(value));

export const changesInputs = ({ documents }: Config, { inputs }: StoredInputs): boolean =>
  !isDeepStrictEqual(asStored(storedOptions(documents)), inputs);
