import { parseDuration } from '../support/duration.ts';
import type { Config } from './config.ts';
import { MAIN_KIND } from './options.ts';

/** How one run goes, apart from what it makes. */
export interface RunSpec {
  wait: 'registered' | 'ready';
  timeoutMs: number;
  successFile: string | undefined;
  /** Files that have served their purpose once the node has joined, such as its token's. */
  spentFiles: string[];
}

export const DEFAULT_TIMEOUT = '5m';

export function runSpecOf({ command, documents }: Config): RunSpec {
  const main = documents[MAIN_KIND[command]];
  const own = documents.NodebootConfiguration;
  // kubeadm has a limit for each wait. The one deadline is the longest of them, with 5m for discovery or an upgrade's manifests
  // unless that is set.
  const { upgradeManifests, discovery, ...others } = main?.timeouts ?? {};
  const discoveryLimit =
    discovery ?? (command === 'join' ? documents.JoinConfiguration?.discovery?.timeout : undefined);
  const ofApiServer = documents.ClusterConfiguration?.apiServer?.timeoutForControlPlane ?? '0';
  const first = command === 'upgrade' ? upgradeManifests : discoveryLimit;
  const ofKubeadm = [first ?? DEFAULT_TIMEOUT, ...Object.values(others), ofApiServer];
  const limits = own?.timeout ? [own.timeout] : ofKubeadm;
  return {
    wait: own?.wait ?? 'registered',
    timeoutMs: Math.max(...limits.map((limit) => parseDuration(limit) ?? 0)),
    successFile: own?.successFile || undefined,
    spentFiles: own?.deleteOnSuccess ?? [],
  };
}

/** How long the config gives a control plane's component to become healthy, if it says. */
export function startupSecondsOf({ command, documents }: Config): number | undefined {
  const given =
    documents[MAIN_KIND[command]]?.timeouts?.controlPlaneComponentHealthCheck ??
    documents.ClusterConfiguration?.apiServer?.timeoutForControlPlane;
  return (parseDuration(given ?? '') ?? 0) / 1000 || undefined;
}
