import type { Config } from '../config/config.ts';
import { buildKubeletConfig, parseKubeadmWritten } from '../kubelet/configuration.render.ts';
import { checkChange } from '../manifests/check.ts';
import {
  type Cluster,
  type ClusterInput,
  type ControlPlane,
  DEFAULT_ALGORITHM,
  DEFAULT_API_PORT,
  dnsServiceAddress,
  withDefaults,
  withPort,
} from '../manifests/cluster.ts';
import {
  isHardened,
  kubeletHardening,
  requestsServing,
  withHardening,
  withHardeningOf,
} from '../manifests/hardening.ts';
import { withLocalBalancer, withoutLocalBalancer } from '../manifests/local-balancer.ts';
import { dataDirOfPod } from '../manifests/read-pod.ts';
import type { NodeRequest } from '../node/inputs.ts';
import type { Pods } from '../state/pods.observe.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import { type Fields, mergeFields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { toYaml } from '../support/yaml.ts';

/**
 * The cluster as it should be. In a `running` cluster, options change only what they name, but a ClusterConfiguration
 * replaces every setting that can change. So an init first merges its files with the cluster's settings.
 */
export function resolveCluster(config: Config, running: Cluster | undefined, defaultVersion: string): Cluster {
  const base = running && hasClusterDocument(config) ? fixedPartOf(running) : running;
  const cluster = withDefaults(
    mergeFields({ ...base }, config.documents.ClusterConfiguration ?? {}),
    running?.kubernetesVersion ?? defaultVersion,
  );
  // The cluster stores its endpoint with the port, which a config may leave out.
  const given = cluster.controlPlaneEndpoint;
  const stored = running?.controlPlaneEndpoint ?? '';
  const isSame = given && withPort(given, stored.split(':').at(-1)!) === stored;
  const chosen = withChosenBalancer(config, isSame ? { ...cluster, controlPlaneEndpoint: stored } : cluster, running);
  const { NodebootConfiguration: own, KubeletConfiguration: kubelet = {} } = config.documents;
  return own?.hardened && !running ? withHardening(chosen, requestsServing(kubelet)) : withHardeningOf(running, chosen);
}

/** A cluster that has the local balancer keeps it, unless the config says otherwise. */
export function withChosenBalancer({ documents }: Config, cluster: Cluster, running?: Cluster): Cluster {
  const { localBalancer = hasLocalBalancer(running) || hasLocalBalancer(cluster), apiServers } =
    documents.NodebootConfiguration ?? {};
  if (localBalancer) return withLocalBalancer(cluster, apiServers);
  if (apiServers?.length)
    throw new NodebootError('USAGE', '--api-servers is for a cluster with the local balancer', 'Add --local-balancer.');
  return withoutLocalBalancer(cluster);
}

/** Where an init's config says that a cluster with the local balancer may be reached, as HOST:PORT. */
export function addressesInConfig({ documents }: Config): string[] {
  const { ClusterConfiguration: given, InitConfiguration: init, NodebootConfiguration: own } = documents;
  const outside = !hasLocalBalancer(given) && given?.controlPlaneEndpoint;
  const port = init?.localAPIEndpoint?.bindPort || DEFAULT_API_PORT;
  return [...(own?.apiServers ?? []), ...(outside ? [withPort(outside, port)] : [])];
}

/** A new endpoint is stored with this node's port, since a control plane that joins later may have another. */
export function withEndpointPort(node: ControlPlane, running: Cluster | undefined): ControlPlane {
  const endpoint = node.cluster.controlPlaneEndpoint;
  if (!endpoint || endpoint === running?.controlPlaneEndpoint) return node;
  return { ...node, cluster: { ...node.cluster, controlPlaneEndpoint: withPort(endpoint, node.port) } };
}

/** Refuses to change what a running cluster cannot change. A config may name the folder that etcd was restored to. */
export function requireSafeChange(running: Cluster, wanted: Cluster, pods: Pods): void {
  const namesIt = running.etcd.local && wanted.etcd.local && dataDirOfPod(pods.etcd) === wanted.etcd.local.dataDir;
  checkChange(namesIt ? { ...running, etcd: wanted.etcd } : running, wanted);
}

export const hasClusterDocument = ({ layers }: Config): boolean =>
  layers.some((layer) => layer.kind === 'ClusterConfiguration' && !layer.isOption);

export function fixedPartOf(running: Cluster): ClusterInput {
  const { kubernetesVersion, certificatesDir, controlPlaneEndpoint, networking } = running;
  const etcd = running.etcd.local ? { local: { dataDir: running.etcd.local.dataDir } } : running.etcd;
  // kubeadm stores its default, which a document that names none does not contradict.
  const keys = running.encryptionAlgorithm === DEFAULT_ALGORITHM && {
    encryptionAlgorithm: running.encryptionAlgorithm,
  };
  return { kubernetesVersion, certificatesDir, controlPlaneEndpoint, networking, etcd, ...keys };
}

/** The kubelet config that all nodes share, with `own` laid over it. It holds no fact of this host. */
export function sharedKubeletConfig(request: NodeRequest, cluster: Cluster, hasRun: boolean, own: Fields): Fields {
  const known = hasRun ? request.existing.settings.kubeletConfig : undefined;
  // A KubeletConfiguration replaces what nodeboot last wrote, so that a field can be taken out. It adds to what kubeadm wrote.
  const keepsKnown = known && (!request.config.documents.KubeletConfiguration || parseKubeadmWritten(toYaml(known)));
  return buildShared(cluster, keepsKnown ? known : defaultsOf(cluster, own), own);
}

/** The shared kubelet config of a cluster whose administrators have set only the `chosen` fields. */
export const sharedDefaults = (cluster: Cluster, chosen: Fields = {}): Fields =>
  buildShared(cluster, mergeFields(defaultsOf(cluster, chosen), chosen), {});

const defaultsOf = (cluster: Cluster, chosen: Fields): Fields => ({
  ...(isHardened(cluster) && kubeletHardening(chosen)),
  cgroupDriver: 'systemd',
  clusterDNS: [dnsServiceAddress(cluster)],
  clusterDomain: cluster.networking.dnsDomain,
});

const buildShared = ({ kubernetesVersion }: Cluster, base: Fields, own: Fields): Fields =>
  buildKubeletConfig({ kubeletVersion: kubernetesVersion.slice(1), inherited: [base], own, flags: [] });
