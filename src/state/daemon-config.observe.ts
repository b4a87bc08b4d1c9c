import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.ts';
import { readConfigFiles } from '../config/files.observe.ts';
import { asStored, configWanted } from '../config/stored.ts';
import type { Run } from '../engine/run.ts';
import type { State } from './state.ts';

/**
 * The config that the daemon is to apply to a member, from /etc/nodeboot. It keeps the cluster's settings that are in use,
 * because only an operator may restart a control plane's pods.
 */
export async function readDaemonConfig(
  { host, reporter }: Pick<Run, 'host' | 'reporter'>,
  state: State,
): Promise<Config> {
  const { command, inputs } = state;
  const config = configWanted(state, await readConfigFiles(host, undefined));
  if (command !== 'init') return config;
  const documents = { ...config.documents };
  for (const kind of ['ClusterConfiguration', 'KubeProxyConfiguration'] as const) {
    if (isDeepStrictEqual(asStored(documents[kind] ?? {}), inputs[kind] ?? {})) continue;
    reporter.warn(
      `The ${kind} has changed, and the daemon does not apply that. Run 'nodeboot init'.`,
      'SETTING_PENDING',
    );
    if (inputs[kind]) Object.assign(documents, { [kind]: inputs[kind] });
    else delete documents[kind];
  }
  return { ...config, documents };
}
