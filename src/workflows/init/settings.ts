import type { Config } from '../../config/config.ts';
import { checkChange } from '../../control-plane/check.ts';
import {
  type Cluster,
  type ClusterInput,
  dnsServiceAddress,
  minorOf,
  withDefaults,
} from '../../control-plane/cluster.ts';
import { settingsNotStored } from '../../control-plane/config-maps.ts';
import { tagOfPod } from '../../control-plane/read-pod.ts';
import type { Facts } from '../../detect/facts.ts';
import { buildKubeletConfig, parseKubeadmWritten } from '../../kubelet/configuration.ts';
import { type Fields, mergeFields } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { STATED_DEFAULT } from '../../support/findings.ts';
import { toYaml } from '../../support/yaml.ts';
import type { Present } from '../control-plane/present.ts';
import { noVersion } from '../images.ts';
import type { NodeRequest } from '../node/survey.ts';
import type { Run } from '../run.ts';
import type { Setting } from './cluster.ts';

/**
 * The cluster as it should be. For one that exists, options change only what they name, and a ClusterConfiguration
 * says everything but what cannot change anyway.
 */
export function resolveCluster(run: Run, setting: Setting, present: Present, facts: Facts): Cluster {
  const { config, phases } = setting;
  const running = present.hasRun || setting.kubeconfig ? present.cluster : undefined;
  const isWhole = hasDocument(config, 'ClusterConfiguration');
  if (present.hasRun && !running && present.stored === 'unknown' && !isWhole && !phases.alone) {
    throw new NodebootError(
      'API_UNREACHABLE',
      'This host has a control plane that nodeboot did not make, and its API server does not say how it is configured',
      "Start it ('nodeboot certs check-expiration' may show why it is down), or give its ClusterConfiguration with --config.",
    );
  }
  const base = running && isWhole ? fixedPartOf(running) : running;
  const input: ClusterInput = mergeFields({ ...base }, config.documents.ClusterConfiguration ?? {});
  const cluster = withDefaults(input, input.kubernetesVersion ?? defaultVersion(run, setting, present, facts));
  if (running && !phases.alone) checkChange(running, cluster);

  const lost = phases.runs('upload-config/kubeadm') ? settingsNotStored(cluster) : [];
  if (lost.length > 0) {
    run.reporter.warn(
      `A 1.${minorOf(cluster)} cluster cannot store ${lost.join(', ')}: other control planes and upgrades go without.`,
    );
  }
  if (phases.alone) return cluster;
  // As with kubeadm, an add-on that is skipped stays off through upgrades.
  const skipped = (phase: string): { disabled?: true } => (phases.runs(phase) ? {} : { disabled: true });
  return {
    ...cluster,
    dns: { ...cluster.dns, ...skipped('addon/coredns') },
    proxy: { ...cluster.proxy, ...skipped('addon/kube-proxy') },
  };
}

const hasDocument = ({ layers }: Config, kind: string): boolean =>
  layers.some((layer) => layer.kind === kind && !layer.isOption);

const fixedPartOf = ({
  kubernetesVersion,
  certificatesDir,
  controlPlaneEndpoint,
  networking,
  etcd,
}: Cluster): ClusterInput => ({
  kubernetesVersion,
  certificatesDir,
  controlPlaneEndpoint,
  networking,
  etcd: etcd.local ? { local: { dataDir: etcd.local.dataDir } } : etcd,
});

function defaultVersion(
  { host }: Run,
  { phases, runSpec }: Setting,
  present: Present,
  { kubeletVersion }: Facts,
): string {
  const running = present.hasRun ? tagOfPod(present.pods['kube-apiserver']) : undefined;
  if (running && /^v1\.\d+\.\d+/.test(running)) return running;
  // A whole run says that the kubelet is missing, and certificates need no version.
  const needsOne =
    phases.alone && ['etcd', 'control-plane', 'upload-config', 'addon'].some((phase) => phases.runs(phase));
  if (needsOne && kubeletVersion.source === STATED_DEFAULT && !runSpec.dryRun && host.target.root === '/')
    throw noVersion();
  return kubeletVersion.value;
}

/** What this node's own KubeletConfiguration is laid over. */
export function baseKubeletConfig({ past, config }: NodeRequest, cluster: Cluster, { hasRun }: Present): Fields {
  const known = hasRun ? past.settings.kubeletConfig : undefined;
  // The last run's result gives way to a new document, so that a field can be taken out again. kubeadm's does not.
  if (known && (!config.documents.KubeletConfiguration || parseKubeadmWritten(toYaml(known)))) return known;
  return {
    cgroupDriver: 'systemd',
    clusterDNS: [dnsServiceAddress(cluster)],
    clusterDomain: cluster.networking.dnsDomain,
  };
}

/** The kubelet config that all nodes share. It holds no fact of this host. */
export const sharedKubeletConfig = (cluster: Cluster, base: Fields, own: Fields): Fields =>
  buildKubeletConfig({ kubeletVersion: cluster.kubernetesVersion.slice(1), inherited: [base], own, flags: [] });
