import type { Config } from '../config/config.ts';
import { warnOfUnusedSources } from '../install/install-spec.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { upgradeMode } from './upgrade-spec.ts';
import { renderClusterConfig } from '../manifests/config-maps.render.ts';
import { type Session, requireRoot } from '../engine/session.ts';
import { type ObservedUpgrade, type UpgradeRequest, observeUpgrade } from './upgrade.observe.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import { withExplainingEngine } from '../health/explaining-engine.ts';
import { withStore } from '../install/prune.apply.ts';

export interface UpgradeResult extends Result {
  /** The cluster's version when the command began, and the one that it is about. */
  from: string;
  to: string;
  /** With printConfig: the ClusterConfiguration, as YAML. */
  clusterConfiguration?: string;
}

type Work<T> = (session: Session, upgrade: ObservedUpgrade) => Promise<T>;

/** Runs one of upgrade's subcommands on what it has observed. */
export function withUpgrade<T extends object>(
  config: Config,
  context: Context,
  spec: UpgradeRequest,
  phase: string | undefined,
  work: Work<T>,
): Promise<UpgradeResult & T> {
  return runCommand(context, runSpecOf(config).timeoutMs, (run) => {
    // Even a dry run needs the node's credentials.
    requireRoot(run);
    warnOfUnusedSources(run.reporter, config);
    if (config.documents.ClusterConfiguration)
      run.reporter.warn(
        "An upgrade takes the cluster's settings from the cluster, and does not use the ClusterConfiguration.",
      );
    return withExplainingEngine(run, upgradeMode(spec, phase), async (session) => {
      const upgrade = await observeUpgrade(session, spec);
      const clusterConfiguration = spec.printConfig ? renderClusterConfig(upgrade.cluster) : undefined;
      Object.assign(run.result, { from: upgrade.from, to: upgrade.cluster.kubernetesVersion, clusterConfiguration });
      const going = (): Promise<T> => work(session, upgrade);
      const prunes = upgrade.installation && !spec.keepsDownloads;
      Object.assign(run.result, await (prunes ? withStore(session, going) : going()));
    });
  }) as Promise<UpgradeResult & T>;
}
