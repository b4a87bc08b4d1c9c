import { type Config, configOfLayers } from '../config/config.ts';
import { detectsInstall, installCommandMode, installMode, installsIn } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import type { Action } from '../engine/actions.ts';
import { type DryRunOption, type Mode, hostInMode } from '../engine/mode.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { type Session, withEngine } from '../engine/session.ts';
import { DEFAULT_REPOSITORY } from '../manifests/cluster.ts';
import { beginConnection } from '../node/cluster-connection.observe.ts';
import type { Installing } from '../node/inputs.ts';
import { requestNode } from '../node/request.observe.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import type { Fields } from '../support/data.ts';
import { DEFAULT_CRI_SOCKET, KUBELET_KUBECONFIG } from '../support/paths.ts';
import { inBackground } from '../support/waiting.ts';
import { openBundle } from './bundle/read.observe.ts';
import { type GoalOptions, chooseGoal } from './goal.observe.ts';
import { imageHost } from './image-host.ts';
import { installSpecOf } from './install-spec.ts';
import { type InstallGoal, observeInstall } from './install.observe.ts';
import {
  type Installation,
  downloadResources,
  importResources,
  installingOf,
  softwareResources,
} from './install.render.ts';
import { observeLinks } from './links.observe.ts';
import { withStore } from './prune.apply.ts';
import { linksOf } from './store.ts';

export interface InstallResult extends Result {
  /** What the host has now, or after a dry run would have. */
  software: { name: string; version?: string; path: string; installedByNodeboot: boolean }[];
}

/** Installs the kubelet, kubectl, containerd, runc and the CNI plugins, apart from those that are there and fit. */
export function install(config: Config, context: Context, options: DryRunOption = {}): Promise<InstallResult> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    // A chroot's services are those of the machine around it.
    const isImage = (await imageHost(run.host)) !== run.host;
    const mode = installCommandMode(options, isImage);
    const { software } = await installSoftware(run, config, mode, { isImage, replacesKubelet: true });
    const hasNewKubelet = run.result.changes.some(({ target }) => linksOf('kubelet').includes(target));
    if (hasNewKubelet && (await run.host.target.lstat(KUBELET_KUBECONFIG)))
      run.reporter.warn(
        "This node's kubelet changes when it next starts. 'nodeboot upgrade node' checks that first.",
        'SETTING_PENDING',
      );
    return {
      software: Object.entries(software).map(([name, { version, path, isOwn }]) => ({
        name,
        version,
        path,
        installedByNodeboot: isOwn,
      })),
    };
  });
}

export interface InstallOptions extends GoalOptions {
  /** Throws for a goal that the command could not use, before anything is downloaded. */
  validate?: (goal: InstallGoal) => Promise<unknown>;
}

/**
 * Installs what a host lacks, before the node is observed. It is a run of the engine by itself: it verifies nothing of
 * the node, and so must not commit a killed run of the command that it is part of.
 */
function installSoftware(run: Run, config: Config, within: Mode, options: InstallOptions): Promise<Installation> {
  const mode = installMode(within);
  const spec = installSpecOf(config);
  return withEngine({ ...run, host: hostInMode(run.host, mode) }, RESOURCE_KINDS, mode, (session) =>
    withStore(session, async () => {
      const bundle = spec.bundle && (await openBundle(session, spec.bundle));
      const goal = await chooseGoal(session, config, bundle, options);
      await options.validate?.(goal);
      const installation = await observeInstall(session, spec, goal, bundle);
      if (installation.containerd?.isComing) await session.perform([preloadClients(session)]);
      await session.prepare(downloadResources(installation));
      const links = await observeLinks(session, installation.releases);
      await session.converge([...softwareResources(installation, links), ...importResources(installation)]);
      return installation;
    }),
  );
}

/** The clients of systemd and of the runtime are slow to load, which is best done while the downloads run. */
function preloadClients({ host }: Run): Action {
  const load = async (): Promise<void> => {
    await (await host.initSystem())?.status('containerd');
    (await host.cri(DEFAULT_CRI_SOCKET)).close();
  };
  const perform = (): Promise<void> => Promise.resolve(void inBackground(load()));
  return { action: 'load', target: 'clients', scope: 'host', hidden: true, perform };
}

/** The cluster is trusted and asked for its version first, so a wrong token or pin leaves the host as it was. */
export async function installForJoin(run: Run, config: Config, mode: Mode): Promise<Installing | undefined> {
  if (!installsIn(mode)) return undefined;
  const askCluster = async (session: Session): Promise<Fields | undefined> => {
    const { connecting } = await beginConnection(session, await requestNode({ ...session, mode }, config));
    return (await connecting)?.settings.clusterConfig;
  };
  const installation = await installSoftware(run, config, mode, { askCluster });
  return detectsInstall(mode) ? undefined : installingOf(installation);
}

/** For an init or a bake. Gives the config to go on with, and the facts of software that the run cannot detect yet. */
export async function installBeforeNode(
  run: Run,
  config: Config,
  mode: Mode,
  options: InstallOptions,
): Promise<[Config, Installing | undefined]> {
  if (!installsIn(mode)) return [config, undefined];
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
