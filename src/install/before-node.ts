// The install that comes first in a join, an init or a bake.
import { type Config, configOfLayers } from '../config/config.ts';
import { DEFAULT_REPOSITORY } from '../manifests/cluster.ts';
import type { Mode } from '../engine/mode.ts';
import { beginConnection } from '../node/cluster-connection.observe.ts';
import { chooseGoal } from './goal.observe.ts';
import { requestNode } from '../node/request.observe.ts';
import type { Installing } from '../node/inputs.ts';
import { type Installation, installingOf } from './install.render.ts';
import type { Run } from '../engine/run.ts';
import type { Fields } from '../support/data.ts';
import { convergeSoftware } from './converge-software.ts';

/** The cluster is trusted and asked for its version first, so a wrong token or pin leaves the host as it was. */
export async function installForJoin(run: Run, config: Config, mode: Mode): Promise<Installing | undefined> {
  const installation = await convergeSoftware(run, config, mode, async (session, bundle) => {
    const askCluster = async (): Promise<Fields | undefined> => {
      const { connecting } = await beginConnection(session, await requestNode({ ...session, mode }, config));
      return (await connecting)?.settings.clusterConfig;
    };
    return { ...(await chooseGoal(session, config, { bundle, askCluster })), isImage: run.host.target.root !== '/' };
  });
  return unseen(installation, mode);
}

export async function installForInit(run: Run, given: Config, mode: Mode): Promise<[Config, Installing | undefined]> {
  const installation = await convergeSoftware(run, given, mode, async (session, bundle) => {
    const goal = await chooseGoal(session, given, { bundle });
    // A mistake in the config should not cost a download.
    if (!goal.isJoined) (await import('../config-tools/validate.ts')).validateConfig(given, goal.kubernetes);
    return { ...goal, isImage: run.host.target.root !== '/' };
  });
  return [withImagesOfBundle(given, installation), unseen(installation, mode)];
}

export async function installForImage(run: Run, given: Config, mode: Mode): Promise<[Config, Installing | undefined]> {
  const installation = await convergeSoftware(run, given, mode, async (session, bundle) => ({
    ...(await chooseGoal(session, given, { bundle })),
    isImage: true,
  }));
  return [withImagesOfBundle(given, installation), mode.dryRun ? installingOf(installation) : undefined];
}

/** After a real install, the host speaks for itself. */
const unseen = (installation: Installation, { dryRun, filesOnly }: Mode): Installing | undefined =>
  dryRun || filesOnly ? installingOf(installation) : undefined;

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
