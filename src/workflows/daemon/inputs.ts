import { isDeepStrictEqual } from 'node:util';
import { type Config, configOfDocuments, configOfLayers } from '../../config/config.ts';
import type { Kind } from '../../config/kinds.ts';
import { type ConfigFile, type Layer, layersOfFile } from '../../config/layers.ts';
import { MAIN_KIND, NODE_OPTIONS } from '../../config/options.ts';
import { lastingInputs } from '../../config/print.ts';
import { dig } from '../../support/data.ts';
import { STATE_FILE } from '../../support/paths.ts';
import type { State } from '../state.ts';

/** The config that the node runs with. */
export const configInUse = ({ command, inputs, overrides }: State): Config => ({
  ...configOfDocuments(command, inputs, STATE_FILE),
  overrides,
});

/** The config files as they are now, under the options that the node was joined with. Without files, nothing changes. */
export function configWanted(state: State, files: ConfigFile[]): Config {
  if (files.length === 0) return configInUse(state);
  const { command, overrides = state.inputs } = state;
  const layer = (kind: Kind, data: Layer['data'], displaces?: string): Layer => ({
    kind,
    data,
    displaces,
    isOption: true,
    locate: () => `the options of ${command} in ${STATE_FILE}`,
  });
  const displacing = NODE_OPTIONS.flatMap(({ kind = MAIN_KIND[command], field, displaces }) =>
    displaces && dig(overrides[kind], ...String(field).split('.')) !== undefined ? [layer(kind, {}, displaces)] : [],
  );
  const given = Object.entries(overrides).map(([kind, data]) => layer(kind as Kind, data));
  return { ...configOfLayers(command, [...files.flatMap(layersOfFile), ...displacing, ...given]), overrides };
}

export const asStored = (value: unknown): unknown => JSON.parse(JSON.stringify(value));

export const changesInputs = ({ documents }: Config, { inputs }: State): boolean =>
  !isDeepStrictEqual(asStored(lastingInputs(documents)), inputs);
