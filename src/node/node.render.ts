import { storedOptions } from '../config/print.ts';
import type { DesiredFile } from '../engine/files.ts';
import { HEARTBEAT, KUBELET_ENABLED, KUBELET_SERVICE } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import type { ServiceStatus } from '../host/init-system.ts';
import { effectiveSetting, effectiveSwitch } from '../kubelet/configuration.render.ts';
import { parseFlags } from '../kubelet/flag.ts';
import { KERNEL_MODULES } from '../kubelet/kernel-settings.render.ts';
import { HARDENED_MARK, isHardened } from '../manifests/hardening.ts';
import { fileResource, idsOf, inPhase, resource } from '../registry/kinds.ts';
import { type State, stateText } from '../state/state.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import { checksumOf } from '../support/checksum.ts';
import { compareText } from '../support/data.ts';
import * as paths from '../support/paths.ts';
import { type BalancerAddresses, balancerResources } from './balancer.render.ts';
import type { KubeletSettings, ObservedNode } from './inputs.ts';

/** How a kubelet belongs to its cluster. A kubelet that is only configured, or is standalone, has none of this. */
export interface Membership extends BalancerAddresses {
  cluster?: State['cluster'];
  /** The kubelet's own files besides those of every node, and its certificate, which comes after all of them. */
  files?: Resource[];
  certificate?: Resource;
  /** The ids of other resources without which the kubelet must not start, even by itself. */
  needs?: string[];
  /** A reason to restart that the host does not show. */
  reason?: string;
  pendingTaints?: string[];
}

export const isUnit = (path: string): boolean => /^\/etc\/(systemd|init\.d|conf\.d)\//.test(path);

/** All that makes a host run its kubelet. */
export function nodeResources(node: ObservedNode, membership: Membership = {}): Resource[] {
  const { certificate, reason } = membership;
  const files = [
    ...node.registries,
    ...ownFiles(node, membership),
    ...balancerResources(node, membership),
    ...(membership.files ?? []),
    ...servingCertificate(node),
  ];
  const last = certificate && { ...certificate, needs: [...(certificate.needs ?? []), ...idsOf(files)] };
  const { service: status, command, reloadCanWait, existing } = node;
  if (!status) return inPhase('kubelet-start', [...files, last]);

  const units = idsOf(files).filter(isUnit);
  const enabled = resource('service', KUBELET_ENABLED, { state: 'enabled', status, needs: units });
  // A reload of systemd is slow, so it comes after the kubelet's start where that is possible.
  const after = reloadCanWait ? [KUBELET_SERVICE, HEARTBEAT] : [enabled.id];
  const reload = resource('unit-reload', 'systemd', { units, needs: after });
  const sysctls = Object.entries(node.kubelet.sysctls);
  const before = inPhase('kubelet-start', [
    ...files,
    ...KERNEL_MODULES.map((name) => resource('kernel-module', name, {})),
    ...sysctls.map(([key, value]) => resource('sysctl', key, { value, needs: KERNEL_MODULES })),
    // Without this folder the kubelet logs an error every second.
    resource('folder', paths.MANIFESTS_FOLDER, { mode: 0o755 }),
    !existing.identity && !status.pid && resource('contents', paths.KUBELET_FOLDER, {}),
    enabled,
    !reloadCanWait && reload,
    last,
  ]);
  const needs = idsOf(before);
  const running = resource('service', KUBELET_SERVICE, { state: 'running', status, reason, command, needs });
  return inPhase('kubelet-start', [...before, running, reloadCanWait && reload]);
}

/** state.json is written first, so that it always lists the files that a reset must remove. */
function ownFiles(node: ObservedNode, membership: Membership): Resource[] {
  const { state, kubeadmConfig } = node.existing;
  const content = stateText(stateOf(node, membership));
  const files = node.files.map((file) => {
    const isConfig = file.path === paths.KUBELET_CONFIG;
    // What kubeadm's upgrade wrote is nobody's edit.
    const checksum = isConfig && kubeadmConfig ? undefined : state?.checksums?.[file.path];
    return fileResource(file, { checksum, needs: [paths.STATE_FILE, ...((isConfig && membership.needs) || [])] });
  });
  const records = [{ path: paths.STATE_FILE, content, secret: true }, copyOfPatches(node)];
  return [...records.map((record) => fileResource(record, { hidden: true })), ...files];
}

function copyOfPatches({ patches }: ObservedNode): DesiredFile {
  const files = [...new Map(patches.map(({ file, text = '' }) => [file, text]))];
  const path = paths.PATCHES_FILE;
  return files.length > 0 ? { path, content: stateText({ version: 1, files }), secret: true } : { path, absent: true };
}

/** A kubelet's service as it is once it is held. systemd learns from a reload that the unit is enabled again. */
export const asHeld = (status: ServiceStatus): ServiceStatus => ({
  ...status,
  enabled: false,
  active: false,
  pid: undefined,
  needsReload: true,
});

// A kubelet opens its ports before it sets up its cgroups, which is where it most often exits.
const SETTLE_MS = 1000;

/** Proof that the kubelet has opened its health port, and runs on for some time. */
export function kubeletHealth(kubelet: Pick<KubeletSettings, 'flags' | 'config'>, staysMs = SETTLE_MS): Resource {
  const port = Number(effectiveSetting('healthz-port', kubelet.flags, kubelet.config) ?? 10_248);
  const fields = { phase: 'kubelet-start', needs: [KUBELET_SERVICE], port, staysMs };
  return resource('kubelet-health', `up/${staysMs}`, fields);
}

/** The kubelet's self-signed serving certificate. It would otherwise make that as it starts, with two slow RSA keys. */
function servingCertificate({ name, command, kubelet: { config }, service }: ObservedNode): Resource[] {
  const flags = parseFlags(command.words);
  const isProvided = ['tls-cert-file', 'cert-dir'].some((flag) => effectiveSetting(flag, flags, config));
  const isRequested = effectiveSwitch('rotate-server-certificates', flags, config);
  const needsRsa = effectiveSetting('tls-cipher-suites', flags, config)?.includes('ECDSA') === false;
  if (!service || service.pid || isProvided || isRequested || needsRsa) return [];
  const subject = { commonName: name, altNames: [name], usages: ['server' as const] };
  const fields = { subject, algorithm: 'ECDSA-P256' as const, validityMs: 365 * 86_400_000, onlyIfAbsent: true };
  return [resource('certificate', paths.KUBELET_SERVING_CERTIFICATE, fields)];
}

function stateOf(node: ObservedNode, membership: Membership): State {
  const { name, config, existing, kubelet, files, selectedConfig } = node;
  const { settings } = kubelet;
  const { kubernetesVersion, imageRepository, featureGates, networking } = settings.clusterConfig ?? {};
  const { controlPlaneEndpoint } = hasLocalBalancer(settings.clusterConfig) ? settings.clusterConfig! : {};
  const { state, identity } = existing;
  const { cluster, pendingTaints = state?.pendingTaints } = membership;
  const credentials = cluster ? [paths.KUBELET_KUBECONFIG, paths.KUBELET_CLIENT_PEM, paths.CA_CERTIFICATE] : [];
  return {
    version: 1,
    command: config.command === 'init' ? 'init' : 'join',
    nodeName: name,
    cluster: !cluster || (identity && cluster.server === state?.cluster?.server) ? state?.cluster : cluster,
    inputs: storedOptions(config.documents),
    overrides: config.overrides && storedOptions(config.overrides),
    baseConfig: settings.kubeletConfig,
    selectedConfig,
    clusterConfig: settings.clusterConfig && {
      kubernetesVersion,
      imageRepository,
      featureGates,
      networking,
      controlPlaneEndpoint,
      ...(isHardened(settings.clusterConfig) && HARDENED_MARK),
    },
    adoptedFlags: existing.adoptedFlags,
    files: [...new Set([...(state?.files ?? []), ...files.map(({ path }) => path), ...credentials])].sort(compareText),
    checksums: Object.fromEntries(files.map(({ path, content }) => [path, checksumOf(content)])),
    pendingTaints: pendingTaints?.length ? pendingTaints : undefined,
  };
}
