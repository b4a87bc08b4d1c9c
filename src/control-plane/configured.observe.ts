// What a config describes on this host, for the commands that do not ask the cluster what it has stored.
import type { Config } from '../config/config.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import type { Context, Run } from '../engine/run.ts';
import type { Facts } from '../kubelet/facts.ts';
import { checkControlPlane } from '../manifests/check.ts';
import { type Cluster, type ControlPlane, withDefaults } from '../manifests/cluster.ts';
import { isWholeVersion } from '../manifests/version-label.ts';
import { detectNodeName } from '../node/detect/host.observe.ts';
import { detectKubelet, noVersion } from '../node/detect/kubelet.observe.ts';
import { detectNodeIp } from '../node/detect/node-ip.observe.ts';
import type { Check } from '../node/inputs.ts';
import { readPods } from '../state/pods.observe.ts';
import { chooseEndpoint, endpointInConfig } from './api-endpoint.observe.ts';
import { resolveCluster, withChosenBalancer } from './cluster-settings.render.ts';
import { readExistingControlPlane } from './existing.observe.ts';
import { checkExtraVolumes, controlPlaneCheck } from './preflight.observe.ts';

/** With no version and no kubelet to take one from, it `mayAssume` the newest. */
export async function configuredCluster(config: Config, { host }: Context, mayAssume = false): Promise<Cluster> {
  const given = config.documents.ClusterConfiguration ?? {};
  const { kubeletVersion } = nodeSpecOf(config).given;
  const kubelet = isWholeVersion(given.kubernetesVersion) ? undefined : await detectKubelet(host, kubeletVersion);
  if (kubelet?.findings.some(({ assumed }) => assumed) && (given.kubernetesVersion || !mayAssume)) throw noVersion();
  return withChosenBalancer(config, withDefaults(given, kubelet?.facts.kubeletVersion.value ?? ''));
}

export async function configuredControlPlane(run: Run, config: Config, cluster: Cluster): Promise<ControlPlane> {
  const { given } = nodeSpecOf(config);
  const facts = { nodeName: detectNodeName(run.host, given.nodeName), ...detectNodeIp(run.host, given.nodeIp).facts };
  const endpoint = config.documents.InitConfiguration?.localAPIEndpoint;
  const pods = await readPods(run.host.target);
  return chooseEndpoint(run, cluster, { facts, given: endpoint, pods, mayMove: true });
}

/** For `check`. A host that is to join does not know its cluster's settings, and is checked against the defaults. */
export async function checksWithoutCluster(run: Run, config: Config, facts: Facts): Promise<Check[]> {
  const existing = await readExistingControlPlane(run, false);
  const { hasRun, pods } = existing;
  const cluster = resolveCluster(config, hasRun ? existing.cluster : undefined, facts.kubeletVersion.value);
  const node = await chooseEndpoint(run, cluster, { facts, pods, given: endpointInConfig(config), mayMove: !hasRun });
  checkControlPlane(node);
  return [controlPlaneCheck(run, node, existing), ({ host }) => checkExtraVolumes(host, cluster)];
}
