import type { Config } from '../config/config.ts';
import { startsNode } from '../config/mode.ts';
import { chooseEndpoint, endpointInConfig } from '../control-plane/api-endpoint.observe.ts';
import {
  addressesInConfig,
  hasClusterDocument,
  requireSafeChange,
  resolveCluster,
  sharedDefaults,
  sharedKubeletConfig,
  withEndpointPort,
} from '../control-plane/cluster-settings.render.ts';
import { specifyControlPlane } from '../control-plane/control-plane.observe.ts';
import { readExistingControlPlane } from '../control-plane/existing.observe.ts';
import type { ControlPlaneSpec, ExistingControlPlane } from '../control-plane/inputs.ts';
import { checkExternalEtcd, checkExtraVolumes, controlPlaneCheck } from '../control-plane/preflight.observe.ts';
import type { Run } from '../engine/run.ts';
import { enforce } from '../health/preflight.ts';
import type { Facts } from '../kubelet/facts.ts';
import { checkControlPlane, findOverlaps } from '../manifests/check.ts';
import { type Cluster, type ControlPlane, DEFAULT_ALGORITHM, minorOf } from '../manifests/cluster.ts';
import { settingsNotStored } from '../manifests/config-maps.render.ts';
import { isHardened } from '../manifests/hardening.ts';
import { imagesOf } from '../manifests/images.ts';
import { isBuiltin, withPodSubnet } from '../manifests/pod-network.ts';
import { withQuickStart } from '../manifests/quick-start.ts';
import { versionOfPod } from '../manifests/read-pod.ts';
import { detectHost } from '../node/detect/host.observe.ts';
import { noVersion } from '../node/detect/kubelet.observe.ts';
import type { NodeRequest } from '../node/inputs.ts';
import { type PreflightInputs, runPreflight } from '../node/preflight/preflight.observe.ts';
import { stockKeys } from '../pki/keys.ts';
import { serversAt } from '../support/address.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import { NodebootError } from '../support/errors.ts';
import { STATED_DEFAULT } from '../support/findings.ts';
import { ADMIN_KUBECONFIG } from '../support/paths.ts';
import type { MergedSettings } from './settings.observe.ts';

/** The control plane that an init is to make. The config describes its cluster. */
export async function observeInit(run: Run, given: NodeRequest): Promise<ControlPlaneSpec> {
  const { filesOnly, phases } = given.mode;
  const existing = await readExistingControlPlane(run, !filesOnly, given.kubeconfig);
  if (existing.hasRun && existing.stored === 'unknown' && !filesOnly && !phases.alone)
    await (await import('../etcd/removal.observe.ts')).refuseRemovedMember(run);
  const merged: MergedSettings = existing.hasRun
    ? await (await import('./settings.observe.ts')).mergeWithCluster(run, given, existing, phases.alone)
    : { request: given, config: given.config };
  const { request, kubelet } = merged;
  if (!phases.alone) await refuseWorker(run, request);

  const detected = await detectHost(run, request);
  const choosing = chooseControlPlane(run, merged, existing, detected.facts);
  const host = await runPreflight(run, request, detected, choosing);
  const { node } = await choosing;
  const spec = await specifyControlPlane(run, { host, node, existing, ignoresRecord: phases.alone });
  if (!existing.hasRun && !spec.hasCaKey && isHardened(node.cluster) && host.kubelet.config.serverTLSBootstrap) {
    const hint =
      'Give the KubeletConfiguration serverTLSBootstrap: false. The API server then does not check the kubelets.';
    throw new NodebootError(
      'CONFIG_INVALID',
      'A cluster with an external CA cannot sign the serving certificates that --hardened asks for',
      hint,
    );
  }
  return { ...spec, sharedKubeletBefore: kubelet && sharedDefaults(node.cluster, kubelet.from) };
}

async function refuseWorker({ host }: Run, { existing: { identity, role } }: NodeRequest): Promise<void> {
  if (!identity || role !== 'worker' || (await host.target.stat(ADMIN_KUBECONFIG))) return;
  const hint =
    "To change the node, run its join command again. To make a new cluster here, run 'nodeboot reset' first.";
  throw new NodebootError('OTHER_IDENTITY', `This host has joined the cluster at ${identity.access.server}`, hint);
}

async function chooseControlPlane(
  run: Run,
  { request, config, kubelet }: MergedSettings,
  existing: ExistingControlPlane,
  facts: Facts,
): Promise<PreflightInputs & { node: ControlPlane }> {
  const { mode } = request;
  const { hasRun, pods } = existing;
  const { podNetwork } = request.config.documents.NodebootConfiguration ?? {};
  const cluster = chooseCluster(
    run,
    { ...request, config: withOwnFields(config, request.config) },
    existing,
    facts,
    podNetwork,
  );
  // This refuses a version for which nodeboot knows no images.
  imagesOf(cluster);
  const endpoint = await chooseEndpoint(run, cluster, {
    facts,
    pods,
    given: endpointInConfig(request.config),
    mayAssume: mode.isPreview,
    mayMove: !hasRun || mode.phases.alone,
  });
  const reachedAt = hasLocalBalancer(cluster) ? addressesInConfig(request.config).flatMap(serversAt) : undefined;
  const node = { ...withEndpointPort(endpoint, existing.cluster), reachedAt };
  checkControlPlane(node);
  if (mode.phases.runs('preflight')) enforce(findOverlaps(cluster), run.reporter);
  // The first keys are made while the host is checked.
  if (startsNode(mode) && !request.existing.identity)
    stockKeys(cluster.encryptionAlgorithm ?? DEFAULT_ALGORITHM, run.host.system.parallelism());

  const kubeletConfig = kubelet
    ? sharedDefaults(cluster, kubelet.to)
    : sharedKubeletConfig(request, cluster, hasRun, request.config.documents.KubeletConfiguration ?? {});
  const { external } = node.cluster.etcd;
  const checks = [controlPlaneCheck(run, node, existing)];
  // A new cluster may mount what this run is yet to write.
  if (hasRun) checks.push(({ host }) => checkExtraVolumes(host, cluster));
  else if (external && !mode.dryRun) checks.push(() => checkExternalEtcd(run, external));
  return {
    node,
    settings: { clusterConfig: { ...cluster }, kubeletConfig, ...(podNetwork && { podNetwork }) },
    checks,
  };
}

/** Settings that were merged with the cluster's have lost the files' other documents. */
const withOwnFields = (merged: Config, { documents: { NodebootConfiguration } }: Config): Config => ({
  ...merged,
  documents: { ...merged.documents, NodebootConfiguration },
});

function chooseCluster(
  run: Run,
  { config, mode, kubeconfig }: NodeRequest,
  existing: ExistingControlPlane,
  { kubeletVersion }: Facts,
  podNetwork: string | undefined,
): Cluster {
  const { phases } = mode;
  const { hasRun, pods, stored } = existing;
  const running = hasRun || kubeconfig ? existing.cluster : undefined;
  if (hasRun && !running && stored === 'unknown' && !hasClusterDocument(config) && !phases.alone) {
    throw new NodebootError(
      'API_UNREACHABLE',
      'This host has a control plane that nodeboot did not make, and its API server does not say how it is configured',
      "Start it ('nodeboot certs check-expiration' may show why it is down), or give its ClusterConfiguration with --config.",
    );
  }
  // In a whole run, preflight reports a missing kubelet. The phases for certificates need no version.
  const needsVersion =
    phases.alone && ['etcd', 'control-plane', 'upload-config', 'addon'].some((name) => phases.runs(name));
  const isLive = !mode.dryRun && run.host.target.root === '/';
  // A label such as stable-1.34 resolves to the installed kubelet's version, and never to an assumed one.
  const label = config.documents.ClusterConfiguration?.kubernetesVersion;
  const isUnknown = kubeletVersion.source === STATED_DEFAULT && (!!label || (needsVersion && isLive));
  const version = (hasRun && versionOfPod(pods['kube-apiserver'])) || (isUnknown ? '' : kubeletVersion.value);
  const resolved = withPodSubnet(resolveCluster(config, running, version), podNetwork);
  const cluster = isBuiltin(podNetwork) && !running ? withQuickStart(resolved) : resolved;
  if (cluster.kubernetesVersion === 'v') throw noVersion();

  const lost = phases.runs('upload-config/kubeadm') && settingsNotStored(cluster).join(', ');
  const consequence = 'other control planes and upgrades go without';
  if (lost)
    run.reporter.warn(`A 1.${minorOf(cluster)} cluster cannot store ${lost}: ${consequence}.`, 'SETTING_OUTRANKED');
  if (phases.alone) return cluster;
  if (running) requireSafeChange(running, cluster, pods);
  if (config.documents.NodebootConfiguration?.hardened && !isHardened(cluster)) {
    const hint = "Run 'nodeboot rollout --hardened', which takes every node along. Nothing was changed.";
    throw new NodebootError('USAGE', 'init cannot harden a cluster that is running', hint);
  }
  // As with kubeadm, an add-on that is skipped stays off through upgrades.
  const off = <T>(phase: string, addon: T): T => (phases.runs(phase) ? addon : { ...addon, disabled: true });
  return { ...cluster, dns: off('addon/coredns', cluster.dns), proxy: off('addon/kube-proxy', cluster.proxy) };
}
