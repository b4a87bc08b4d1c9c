// The install that comes first in a join, an init or a bake.
import { type Config, configOfLayers } from '../config/config.ts';
import { DEFAULT_REPOSITORY } from '../manifests/cluster.ts';
import type { Mode } from '../engine/mode.ts';
import { beginConnection } from '../node/cluster-connection.observe.ts';
import { requestNode } from '../node/request.observe.ts';
import type { Installing } from '../node/inputs.ts';
import { type Installation, installingOf } from './install.render.ts';
import type { Run } from '../engine/run.ts';
import type { Fields } from '../support/data.ts';
import { type InstallOptions, installSoftware } from './install.ts';
import { detectsInstall } from '../config/mode.ts';
import type { Session } from '../engine/session.ts';

/** The cluster is trusted and asked for its version first, so a wrong token or pin leaves the host as it was. */
export async function installForJoin(run: Run, config: Config, mode: Mode): Promise<Installing | undefined> {
  const askCluster = async (session: Session): Promise<Fields | undefined> => {
    const { connecting } = await beginConnection(session, await requestNode({ ...session, mode }, config));
    return (await connecting)?.settings.clusterConfig;
  };
  const installation = await installSoftware(run, config, mode, { askCluster });
  return detectsInstall(mode) ? undefined : installingOf(installation);
}

/** Gives the config to go on with, and what the run must assume of software that it will not be able to detect. */
export async function installBeforeNode(
  run: Run,
  config: Config,
  mode: Mode,
  options: InstallOptions,
): Promise<[Config, Installing | undefined]> {
  const installation = await installSoftware(run, config, mode, options);
  return [withImagesOfBundle(config, installation), detectsInstall(mode) ? undefined : installingOf(installation)];
}

/** A cluster from a bundle uses the images under the names that the bundle has, unless the config says otherwise. */
function withImagesOfBundle(config: Config, { bundle }: Installation): Config {
  const { imageRepository = DEFAULT_REPOSITORY } = bundle?.index ?? {};
  if (imageRepository === DEFAULT_REPOSITORY || config.documents.NodebootConfiguration?.standalone) return config;
  const layer = {
    kind: 'ClusterConfiguration' as const,
    data: { imageRepository },
    locate: () => '--bundle',
    isOption: true,
  };
  return { ...config, ...configOfLayers(config.command, [layer, ...config.layers]) };
}
