import { runSpecOf } from '../config/run-spec.ts';
import { requireRoot } from '../engine/exclusive.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { withExplainingEngine } from '../health/explaining-engine.ts';
import { warnOfUnusedSources } from '../install/install-spec.ts';
import { withStore } from '../install/prune.apply.ts';
import { renderClusterConfig } from '../manifests/config-maps.render.ts';
import { type UpgradeSpec } from './upgrade-spec.ts';
import { type ObservedUpgrade, observeUpgrade } from './upgrade.observe.ts';

export interface UpgradeResult extends Result {
  /** The cluster's version when the command began, and the one that it is about. */
  from: string;
  to: string;
  /** With printConfig: the ClusterConfiguration, as YAML. */
  clusterConfiguration?: string;
}

/** Runs one of upgrade's subcommands on what it has observed. */
export function withUpgrade<T extends object>(
  context: Context,
  spec: UpgradeSpec,
  work: (session: Session, upgrade: ObservedUpgrade) => Promise<T>,
): Promise<UpgradeResult & T> {
  const { config, mode } = spec;
  return runCommand(context, runSpecOf(config).timeoutMs, (run) => {
    // Even a dry run needs the node's credentials.
    requireRoot(run);
    warnOfUnusedSources(run.reporter, config);
    if (config.documents.ClusterConfiguration)
      run.reporter.warn(
        "An upgrade takes the cluster's settings from the cluster, and does not use the ClusterConfiguration.",
        'INPUT_UNUSED',
      );
    return withExplainingEngine(run, mode, async (session) => {
      const upgrade = await observeUpgrade(session, spec);
      const clusterConfiguration = spec.printConfig ? renderClusterConfig(upgrade.cluster) : undefined;
      Object.assign(run.result, { from: upgrade.from, to: upgrade.cluster.kubernetesVersion, clusterConfiguration });
      const runWork = (): Promise<T> => work(session, upgrade);
      const prunes = upgrade.installation && !spec.keepsDownloads;
      Object.assign(run.result, await (prunes ? withStore(session, runWork) : runWork()));
    });
  }) as Promise<UpgradeResult & T>;
}
