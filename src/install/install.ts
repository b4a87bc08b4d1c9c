import type { Config } from '../config/config.ts';
import { plainMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import type { DryRunOption } from '../engine/mode.ts';
import { linkOf } from './store.ts';
import { chooseGoal } from './goal.observe.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import { KUBELET_KUBECONFIG } from '../support/paths.ts';
import { imageHost } from './image-host.ts';
import { convergeSoftware } from './converge-software.ts';

export interface InstallResult extends Result {
  /** What the host has now, or after a dry run would have. */
  software: { name: string; version?: string; path: string; installedByNodeboot: boolean }[];
}

/** Installs the kubelet, kubectl, containerd, runc and the CNI plugins, apart from those that are there and fit. */
export function install(
  config: Config,
  context: Context,
  { dryRun = false }: DryRunOption = {},
): Promise<InstallResult> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    const { target } = run.host;
    // A chroot's services are those of the machine around it.
    const filesOnly = (await imageHost(run.host)) !== run.host;
    const mode = plainMode('install', [], { dryRun, isPreview: dryRun, filesOnly });
    const { software } = await convergeSoftware(run, config, mode, async (session, bundle) => ({
      ...(await chooseGoal(session, config, { bundle, replacesKubelet: true })),
      isImage: filesOnly,
    }));
    if (
      run.result.changes.some((change) => change.target === linkOf('kubelet')) &&
      (await target.lstat(KUBELET_KUBECONFIG))
    )
      run.reporter.warn("This node's kubelet changes when it next starts. 'nodeboot upgrade node' checks that first.");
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
