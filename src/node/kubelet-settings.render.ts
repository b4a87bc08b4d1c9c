import { originOf } from '../config/config.ts';
import {
  type KubeletConfigInputs,
  buildKubeletConfig,
  effectiveSetting,
  effectiveSwitch,
} from '../kubelet/configuration.render.ts';
import type { Facts } from '../kubelet/facts.ts';
import { type Flag, flagValue } from '../kubelet/flag.ts';
import { buildKubeletFlags, isDockershim } from '../kubelet/flags.render.ts';
import { sysctlsFor } from '../kubelet/kernel-settings.render.ts';
import { type KopsInputs, type Profile, kopsProfile } from '../kubelet/profiles/kops.ts';
import { kubeReserved } from '../kubelet/profiles/reserve.ts';
import { requireValidSettings, validateFields, validateFlags } from '../kubelet/validate.ts';
import { minorOf } from '../kubelet/version.ts';
import { type Fields, dig, digString, mergeFields } from '../support/data.ts';
import * as paths from '../support/paths.ts';
import type { Reporter } from '../support/reporter.ts';
import type { KubeletSettings, NodeRequest } from './inputs.ts';

export interface KubeletInputs extends Pick<KubeletSettings, 'facts' | 'settings'> {
  /** What --reserve asks for, and the host's size. */
  reserve?: { formula: 'eks' | 'gke'; cpus: number; memoryMiB: number };
  reporter: Reporter;
  patch?: KubeletConfigInputs['patch'];
}

const DEFAULT_MAX_PODS = 110;

/**
 * Lays this node's settings over the cluster's, or over kubeadm's defaults where those are not known. The flags
 * themselves are in kubelet/flags.render.ts, and the config's defaults in kubelet/configuration.render.ts.
 */
export function renderKubelet(request: NodeRequest, inputs: KubeletInputs): KubeletSettings {
  const { facts, settings, reserve, patch, reporter } = inputs;
  const kubeletVersion = facts.kubeletVersion.value;
  const given = mergeFields(settings.clusterConfig ?? {}, request.config.documents.ClusterConfiguration ?? {});
  // The cluster's version counts: after an upgrade, the config file may still name the old one.
  const cluster = mergeFields(given, { kubernetesVersion: settings.clusterConfig?.kubernetesVersion });
  const base = mergeFields(settings.kubeletConfig ?? {}, request.selectedConfig ?? {});
  const profile = profileOf(reporter, request, { kubeletVersion, cluster, base });
  const flags = renderFlags(request, facts, cluster, profile.flags);
  refuseUnsupported(request, facts, flags);
  warnOfSurprises(inputs, flags);

  const own = request.spec.kubeletConfig;
  const maxPods = Number(effectiveSetting('max-pods', flags, mergeFields(base, own))) || DEFAULT_MAX_PODS;
  const caCertPath = request.config.documents.JoinConfiguration?.caCertPath;
  const inherited = [
    profile.fallbacks,
    base,
    profile.config,
    reserve ? { kubeReserved: kubeReserved(reserve.formula, { ...reserve, maxPods }) } : {},
    caCertPath ? { authentication: { x509: { clientCAFile: caCertPath } } } : {},
  ];
  const config = buildKubeletConfig({ kubeletVersion, inherited, own, patch, flags });
  const subnets = ['podSubnet', 'serviceSubnet'].map((name) => digString(cluster, 'networking', name));
  const sysctls = sysctlsFor({
    ipv6: [facts.nodeIp?.value, ...subnets].some((text) => text?.includes(':')),
    protectKernelDefaults: effectiveSwitch('protect-kernel-defaults', flags, config) ?? false,
  });
  return { facts, settings, flags, config, sysctls };
}

/** The defaults that --profile asks for. kubeadm's are the base of every node, so its profile adds nothing. */
function profileOf(
  reporter: Reporter,
  { config, spec, role }: NodeRequest,
  known: Pick<KopsInputs, 'kubeletVersion' | 'cluster' | 'base'>,
): Profile {
  const { profile, kops, cloudProvider } = config.documents.NodebootConfiguration ?? {};
  if (profile !== 'kops') return { fallbacks: {}, config: {}, flags: [] };
  for (const { name, value, origin } of spec.droppedArgs) {
    if (/^(0|f|false)$/i.test(value))
      reporter.warn(
        `--${name}=${value} (from ${origin}) is dropped: a kubelet can no longer refuse privileged pods.`,
        'INPUT_UNUSED',
      );
  }
  const controlPlane = role === 'control-plane';
  return kopsProfile({ ...kops, ...known, controlPlane, cloud: cloudProvider, own: spec.kubeletConfig });
}

function renderFlags({ spec, existing, role }: NodeRequest, facts: Facts, cluster: Fields, defaults: Flag[]): Flag[] {
  const { resolvConf } = spec.given;
  const adopted = existing.adoptedFlags ?? [];
  // A resolver file that the user names gets its flag even when it is the kubelet's default.
  const isNamed = resolvConf && !spec.extraArgs.some(({ name }) => name === 'resolv-conf');
  const named = isNamed ? [{ name: 'resolv-conf', value: resolvConf.value, origin: resolvConf.source }] : [];
  return buildKubeletFlags({
    kubeletVersion: facts.kubeletVersion.value,
    hostname: facts.hostname.value,
    nodeName: facts.nodeName.value,
    criSocket: facts.criSocket.value,
    cgroupDriver: facts.cgroupDriver?.value,
    resolvConf: facts.resolvConf.value,
    nodeIp: facts.nodeIp?.value,
    labels: spec.labels,
    taints: role === 'worker' ? spec.taints : [],
    imageRepository: digString(cluster, 'imageRepository'),
    clusterFeatureGates: dig(cluster, 'featureGates') as Record<string, boolean> | undefined,
    clusterVersion: digString(cluster, 'kubernetesVersion'),
    inherited: [...defaults.filter(({ name }) => flagValue(adopted, name) === undefined), ...adopted],
    extraArgs: [...spec.extraArgs, ...named],
  });
}

function refuseUnsupported({ spec, config }: NodeRequest, { kubeletVersion, criSocket }: Facts, flags: Flag[]): void {
  const version = kubeletVersion.value;
  const removal = `dockershim was removed in 1.24, and this kubelet is ${version}; use cri-dockerd`;
  const isGone = isDockershim(criSocket.value) && minorOf(version) >= 24;
  if (isGone) requireValidSettings([`${criSocket.value} (from ${criSocket.source}): ${removal}`]);
  const origin = (field: string): string => originOf(config, 'KubeletConfiguration', field);
  requireValidSettings([...validateFlags(flags, version), ...validateFields(spec.kubeletConfig, version, origin)]);
}

function warnOfSurprises({ reporter, facts, settings }: KubeletInputs, flags: Flag[]): void {
  const shared = digString(settings.kubeletConfig, 'resolvConf');
  const own = facts.resolvConf.value;
  if (![undefined, own, paths.DEFAULT_RESOLV_CONF, paths.RESOLVED_RESOLV_CONF].includes(shared)) {
    const files = `names the resolver file "${shared}", and this host uses "${own}"`;
    reporter.warn(`The cluster's kubelet config ${files}. Choose with --resolv-conf.`, 'ASSUMED');
  }
  const eviction = flags.findLast(({ name }) => name === 'eviction-hard');
  if (eviction?.value && !['memory.available', 'nodefs.available'].every((signal) => eviction.value.includes(signal))) {
    const hint = 'evictionHard in a KubeletConfiguration keeps them.';
    reporter.warn(
      `--eviction-hard (from ${eviction.origin}) turns off the thresholds that it does not name. ${hint}`,
      'SETTING_OUTRANKED',
    );
  }
}
