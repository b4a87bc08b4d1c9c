import { isDeepStrictEqual } from 'node:util';
import type { ClusterSettings } from '../../cluster/settings.ts';
import { originOf } from '../../config/config.ts';
import type { Facts } from '../../detect/facts.ts';
import {
  buildKubeletConfig,
  effectiveSwitch,
  parseKubeadmWritten,
  renderInstanceConfig,
  renderKubeletConfig,
} from '../../kubelet/configuration.ts';
import { renderEnvFile } from '../../kubelet/env-file.ts';
import { type Flag, flagValue, toFlagMap } from '../../kubelet/flag.ts';
import { buildKubeletFlags, isDockershim } from '../../kubelet/flags.ts';
import { validateFields, validateFlags, requireValidSettings } from '../../kubelet/validate.ts';
import { renderModules, renderSysctls, sysctlsFor } from '../../kubelet/kernel-settings.ts';
import { minorOf } from '../../kubelet/version.ts';
import type { DesiredFile } from '../../plan/changes.ts';
import { type Fields, dig, digString, mergeFields } from '../../support/data.ts';
import * as paths from '../../support/paths.ts';
import type { Run } from '../run.ts';
import { profileOf, reservationOf } from './profile.ts';
import { type KubeletService, renderService } from './service.ts';
import type { NodeRequest } from './survey.ts';

/** A node's kubelet as it should be. */
export interface RenderedNode extends KubeletService {
  facts: Facts;
  settings: Partial<ClusterSettings>;
  /** nodeboot's own flags. */
  flags: Flag[];
  config: Fields;
  sysctls: Record<string, string>;
}

/** Lays this node's settings over the cluster's, or over kubeadm's defaults where those are not known. */
export async function renderNode(
  run: Run,
  request: NodeRequest,
  facts: Facts,
  settings: Partial<ClusterSettings>,
): Promise<RenderedNode> {
  const kubeletVersion = facts.kubeletVersion.value;
  const cluster = mergeFields(settings.clusterConfig ?? {}, request.config.documents.ClusterConfiguration ?? {});
  const base = settings.kubeletConfig ?? {};
  const profile = profileOf(run, request, { kubeletVersion, cluster, base });
  const flags = renderFlags(request, facts, cluster, profile.flags);
  refuseUnsupported(request, facts, flags);
  run.result.flags = toFlagMap(flags);
  warnOfSurprises(run, flags, facts, settings);

  const caCertPath = request.config.documents.JoinConfiguration?.caCertPath;
  const inherited = [
    profile.fallbacks,
    base,
    profile.config,
    await reservationOf(run, request, flags, base),
    caCertPath ? { authentication: { x509: { clientCAFile: caCertPath } } } : {},
  ];
  const patch =
    request.patches.length > 0 ? (await import('./patches.ts')).kubeletPatcher(run, request.patches, flags) : undefined;
  const config = buildKubeletConfig({ kubeletVersion, inherited, own: request.spec.kubeletConfig, patch, flags });
  const addresses = [
    facts.nodeIp?.value,
    digString(cluster, 'networking', 'podSubnet'),
    digString(cluster, 'networking', 'serviceSubnet'),
  ];
  const sysctls = sysctlsFor({
    ipv6: addresses.some((text) => text?.includes(':')),
    protectKernelDefaults: effectiveSwitch('protect-kernel-defaults', flags, config) ?? false,
  });

  const files: DesiredFile[] = [
    { path: paths.KUBELET_ENV_FILE, content: renderEnvFile(flags, facts.initSystem.value) },
    { path: paths.KUBELET_CONFIG, content: await configText(run, config) },
    { path: paths.KUBELET_INSTANCE_CONFIG, content: renderInstanceConfig(facts.criSocket.value) },
    { path: paths.SYSCTL_FILE, content: renderSysctls(sysctls) },
    { path: paths.MODULES_FILE, content: renderModules() },
  ];
  const service = await renderService(run.host.target, facts, request.role === 'standalone', flags, files);
  return { ...service, files: [...files, ...service.files], facts, settings, flags, config, sysctls };
}

function renderFlags({ spec, past, role }: NodeRequest, facts: Facts, cluster: Fields, defaults: Flag[]): Flag[] {
  const { resolvConf } = spec.given;
  const adopted = past.adoptedFlags ?? [];
  // A resolver file that the user names gets its flag even when it is the kubelet's default.
  const named = resolvConf && !spec.extraArgs.some(({ name }) => name === 'resolv-conf');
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
    inherited: [...defaults.filter(({ name }) => flagValue(adopted, name) === undefined), ...adopted],
    extraArgs: [
      ...spec.extraArgs,
      ...(named ? [{ name: 'resolv-conf', value: resolvConf.value, origin: resolvConf.source }] : []),
    ],
  });
}

function refuseUnsupported({ spec, config }: NodeRequest, { kubeletVersion, criSocket }: Facts, flags: Flag[]): void {
  const version = kubeletVersion.value;
  const problems =
    isDockershim(criSocket.value) && minorOf(version) >= 24
      ? [
          `${criSocket.value} (from ${criSocket.source}): dockershim was removed in 1.24, and this kubelet is ${version}; use cri-dockerd`,
        ]
      : [
          ...validateFlags(flags, version),
          ...validateFields(spec.kubeletConfig, version, (field) => originOf(config, 'KubeletConfiguration', field)),
        ];
  requireValidSettings(problems);
}

function warnOfSurprises(
  { reporter }: Run,
  flags: Flag[],
  { resolvConf }: Facts,
  settings: Partial<ClusterSettings>,
): void {
  const shared = digString(settings.kubeletConfig, 'resolvConf');
  if (
    shared !== undefined &&
    ![resolvConf.value, paths.DEFAULT_RESOLV_CONF, paths.RESOLVED_RESOLV_CONF].includes(shared)
  ) {
    reporter.warn(
      `The cluster's kubelet config names the resolver file "${shared}", and this host uses "${resolvConf.value}". Choose with --resolv-conf.`,
    );
  }
  const eviction = flags.findLast(({ name }) => name === 'eviction-hard');
  if (eviction?.value && !['memory.available', 'nodefs.available'].every((signal) => eviction.value.includes(signal))) {
    reporter.warn(
      `--eviction-hard (from ${eviction.origin}) turns off the thresholds that it does not name. evictionHard in a KubeletConfiguration keeps them.`,
    );
  }
}

// A file of kubeadm's that already says the same is left alone, which spares the kubelet a restart.
async function configText({ host }: Run, config: Fields): Promise<string> {
  const present = await host.target.read(paths.KUBELET_CONFIG);
  return present !== undefined && isDeepStrictEqual(parseKubeadmWritten(present), config)
    ? present
    : renderKubeletConfig(config);
}
