import { compareText } from '../support/data.ts';
import { DEFAULT_RESOLV_CONF } from '../support/paths.ts';
import { type Flag, parseGates, toFlags } from './flag.ts';
import { type Taint, formatTaint } from './taints.ts';
import { pauseImage, supports } from './version-table.ts';
import { minorOf } from './version.ts';

export interface KubeletFlagInputs {
  /** Such as `1.34.3`. */
  kubeletVersion: string;
  hostname: string;
  nodeName: string;
  criSocket: string;
  cgroupDriver?: string;
  /** The kubelet's own default, /etc/resolv.conf, needs no flag. */
  resolvConf?: string;
  nodeIp?: string;
  labels?: Record<string, string>;
  /** Those that the kubelet registers the Node with, which are a worker's. */
  taints?: Taint[];
  cloudProvider?: string;
  /** From the ClusterConfiguration. */
  imageRepository?: string;
  clusterFeatureGates?: Record<string, boolean>;
  /** The version that the kubelet will have next. */
  clusterVersion?: string;
  /** A profile's flags, and those kept from kubeadm. They yield to this host's facts and to the version table. */
  inherited?: Flag[];
  /** They replace any other flag of their name, except that feature gates merge. A repeated name stays repeated. */
  extraArgs?: Flag[];
}

export const isDockershim = (criSocket: string): boolean => criSocket.endsWith('/dockershim.sock');

const PAUSE_FLAG = 'pod-infra-container-image';

/** The kubelet's flags, sorted by name. A new flag is a line in `defaultFlags` or in `hostFlags`. */
export function buildKubeletFlags(inputs: KubeletFlagInputs): Flag[] {
  const { kubeletVersion, clusterVersion = '', inherited = [], extraArgs = [] } = inputs;
  // The pause flag does nothing since 1.30, and would stop the kubelet once that is upgraded to the cluster's version.
  const dropsPause = minorOf(kubeletVersion) >= 30 && !supports('flag', PAUSE_FLAG, clusterVersion);
  const supported = (flags: Flag[]): Flag[] =>
    flags.flatMap((flag) => (dropsPause && flag.name === PAUSE_FLAG ? [] : supportedPart(flag, kubeletVersion)));
  const layers = [
    supported(toFlags(defaultFlags(inputs), 'nodeboot')),
    supported(inherited),
    toFlags(hostFlags(inputs), 'nodeboot'),
    extraArgs,
  ];
  return layers.reduce(overlay).sort((a, b) => compareText(a.name, b.name));
}

/** A profile or an adopted flag may replace these. One that version-table.ts rules out for this kubelet is left out. */
function defaultFlags(inputs: KubeletFlagInputs): Record<string, string | undefined> {
  const { kubeletVersion: version, criSocket } = inputs;
  // From 1.21 the flag also keeps a CRI runtime's pause image from being garbage-collected.
  const usesPause = isDockershim(criSocket) || minorOf(version) >= 21;
  const dualStack = inputs.clusterFeatureGates?.IPv6DualStack;
  return {
    [PAUSE_FLAG]: usesPause ? pauseImage(version, inputs.imageRepository) : undefined,
    'feature-gates': dualStack === undefined ? undefined : `IPv6DualStack=${dualStack}`,
  };
}

/** Those that follow from the host's facts and the user's options. Only an extra arg replaces them, and the version table drops none. */
function hostFlags(inputs: KubeletFlagInputs): Record<string, string | undefined> {
  const { kubeletVersion, criSocket, nodeName, hostname, resolvConf, labels = {}, taints = [] } = inputs;
  const runtime = isDockershim(criSocket)
    ? { 'network-plugin': 'cni' }
    : {
        'container-runtime': supports('flag', 'container-runtime', kubeletVersion) ? 'remote' : undefined,
        'container-runtime-endpoint': criSocket,
      };
  return {
    ...runtime,
    'cgroup-driver': inputs.cgroupDriver,
    'cloud-provider': inputs.cloudProvider,
    'hostname-override': nodeName === hostname.trim().toLowerCase() ? undefined : nodeName,
    'node-ip': inputs.nodeIp,
    'node-labels':
      Object.entries(labels)
        .map(([key, value]) => `${key}=${value}`)
        .join(',') || undefined,
    'register-with-taints': taints.map(formatTaint).join(',') || undefined,
    'resolv-conf': resolvConf === DEFAULT_RESOLV_CONF ? undefined : resolvConf,
  };
}

function supportedPart(flag: Flag, version: string): Flag[] {
  if (flag.name !== 'feature-gates') return supports('flag', flag.name, version) ? [flag] : [];
  const gates = parseGates(flag.value).filter(([gate]) => supports('gate', gate, version));
  return gates.length > 0 ? [{ ...flag, value: formatGates(gates) }] : [];
}

function overlay(under: Flag[], over: Flag[]): Flag[] {
  const isGates = ({ name }: Flag): boolean => name === 'feature-gates';
  const kept = under.filter(({ name }) => !over.some((flag) => flag.name === name));
  const gateFlags = [...under, ...over].filter(isGates);
  const last = gateFlags.at(-1);
  const gates = last
    ? [{ ...last, value: formatGates([...new Map(gateFlags.flatMap(({ value }) => parseGates(value)))]) }]
    : [];
  return [...[...kept, ...over].filter((flag) => !isGates(flag)), ...gates];
}

const formatGates = (gates: [string, string][]): string => gates.map((gate) => gate.join('=')).join(',');
