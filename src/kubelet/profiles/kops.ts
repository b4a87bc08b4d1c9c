// The kubelet defaults of kops. What a version lacks is dropped later, by the version table.
import { isCidr, nthAddress } from '../../support/address.ts';
import { type Fields, digString, isFields } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { MANIFESTS_FOLDER } from '../../support/paths.ts';
import { DEFAULT_EVICTION_HARD } from '../configuration.render.ts';
import { type Flag, toFlags } from '../flag.ts';
import { supports } from '../version-table.ts';
import { minorOf, parseVersion } from '../version.ts';

/** Defaults for a kubelet. A user's settings and the version table outrank all of them. */
export interface Profile {
  /** Laid under the cluster's kubelet config. */
  fallbacks: Fields;
  /** Laid over it. */
  config: Fields;
  flags: Flag[];
}

/** The parts of a kops cluster spec that bear on a kubelet, and that a ClusterConfiguration lacks. */
export interface KopsSettings {
  amazonVPC?: boolean;
  externalCloudControllerManager?: boolean;
  isolateControlPlane?: boolean;
  nodeLocalDNS?: { enabled?: boolean; localIP?: string };
}

export interface KopsInputs extends KopsSettings {
  kubeletVersion: string;
  controlPlane: boolean;
  /** The cloud as kops names it, such as `aws` or `hetzner`. None is bare metal. */
  cloud?: string;
  /** The ClusterConfiguration, as far as it is known. */
  cluster: Fields;
  /** The cluster's kubelet config, and the user's own. */
  base: Fields;
  own: Fields;
}

const EVICTION_HARD = { ...DEFAULT_EVICTION_HARD, 'imagefs.available': '10%' };

const NODE_LOCAL_DNS = '169.254.20.10';

export function kopsProfile(inputs: KopsInputs): Profile {
  const { cloud, cluster, nodeLocalDNS } = inputs;
  const isolated = inputs.controlPlane && inputs.isolateControlPlane === true;
  const flags = {
    v: '2',
    'cloud-provider': cloudProviderOf(inputs),
    // The flag keeps the image from being garbage-collected.
    'pod-infra-container-image': `${digString(cluster, 'imageRepository') || 'registry.k8s.io'}/pause:3.9`,
    'register-schedulable': 'true',
  };
  return {
    fallbacks: { cgroupDriver: 'systemd', clusterDNS: dnsOfServiceRange(cluster) },
    config: {
      cgroupRoot: '/',
      clusterDNS: nodeLocalDNS?.enabled ? [nodeLocalDNS.localIP ?? NODE_LOCAL_DNS] : undefined,
      clusterDomain: digString(cluster, 'networking', 'dnsDomain'),
      enableDebuggingHandlers: !isolated,
      evictionHard: replacesThresholds(inputs.own) ? undefined : EVICTION_HARD,
      featureGates: awsGate(inputs),
      hairpinMode: isolated ? 'none' : cloud === 'gce' ? 'promiscuous-bridge' : undefined,
      protectKernelDefaults: true,
      staticPodPath: MANIFESTS_FOLDER,
      ...shutdownGrace(inputs),
    },
    flags: toFlags(flags, 'the kops profile'),
  };
}

const IN_TREE = ['aws', 'azure', 'gce', 'openstack'];

function cloudProviderOf(inputs: KopsInputs): string | undefined {
  const { cloud, kubeletVersion, externalCloudControllerManager } = inputs;
  const controlPlaneVersion = parseVersion(digString(inputs.cluster, 'kubernetesVersion') ?? '') ?? kubeletVersion;
  const mayBeInTree = minorOf(controlPlaneVersion) < 31;
  // An external provider taints the Node, and bare metal has no controller to take that taint away.
  if (!cloud || cloud === 'metal') return mayBeInTree && externalCloudControllerManager ? 'external' : undefined;
  // The providers that 1.29 still has are off by default.
  const works =
    IN_TREE.includes(cloud) && supports('cloudProvider', cloud, kubeletVersion) && minorOf(kubeletVersion) < 29;
  return works && mayBeInTree && !externalCloudControllerManager ? cloud : 'external';
}

function dnsOfServiceRange(cluster: Fields): string[] | undefined {
  const range = digString(cluster, 'networking', 'serviceSubnet')?.split(',')[0]?.trim();
  if (!range) return undefined;
  const address = isCidr(range) && nthAddress(range, 10);
  if (address) return [address];
  const message = `networking.serviceSubnet: ${range} has no tenth address for the cluster's DNS`;
  throw new NodebootError('CONFIG_INVALID', message, 'Give a CIDR of at least 16 addresses.');
}

// Otherwise a user's thresholds go over these one by one, as they go over the kubelet's own.
const replacesThresholds = ({ evictionHard, mergeDefaultEvictionSettings }: Fields): boolean =>
  isFields(evictionHard) && (Object.keys(evictionHard).length === 0 || mergeDefaultEvictionSettings === false);

const awsGate = ({ cloud, kubeletVersion }: KopsInputs): Fields | undefined =>
  cloud === 'aws' && supports('gate', 'InTreePluginAWSUnregister', kubeletVersion)
    ? { InTreePluginAWSUnregister: true }
    : undefined;

function shutdownGrace({ kubeletVersion, amazonVPC, base, own }: KopsInputs): Fields {
  // A kubelet refuses these beside periods by priority, and before 1.21 it refuses them without a gate.
  const decided = 'shutdownGracePeriod' in own || [base, own].some((config) => config.shutdownGracePeriodByPodPriority);
  if (decided || minorOf(kubeletVersion) < 21) return {};
  // Amazon VPC's network plugin leaks interfaces in a graceful shutdown.
  return amazonVPC
    ? { shutdownGracePeriod: '0s', shutdownGracePeriodCriticalPods: '0s' }
    : { shutdownGracePeriod: '30s', shutdownGracePeriodCriticalPods: '10s' };
}
