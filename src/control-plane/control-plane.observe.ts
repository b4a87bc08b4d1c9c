// How each command finds the control plane that this host is to have.
import { type ClusterSettings, fetchClusterSettings } from '../kube/settings.observe.ts';
import { startupSecondsOf } from '../config/run-spec.ts';
import { checkControlPlane, findOverlaps } from '../manifests/check.ts';
import { type Cluster, type ControlPlane, DEFAULT_ALGORITHM, minorOf } from '../manifests/cluster.ts';
import { settingsNotStored } from '../manifests/config-maps.render.ts';
import { tagOfNewMember } from '../manifests/etcd-version.ts';
import { imageOf, imagesOf } from '../manifests/images.ts';
import { mountedPathsOfCluster } from '../manifests/mounts.ts';
import { tagOf, tagOfMirrorPod, versionOfPod } from '../manifests/read-pod.ts';
import type { Facts } from '../kubelet/facts.ts';
import { noVersion } from '../node/detect/kubelet.observe.ts';
import type { Resource } from '../engine/resource.ts';
import { stockKeys } from '../pki/keys.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { checkMountedPaths } from './preflight.observe.ts';
import { type Check, enforce } from '../health/preflight.ts';
import {
  hasClusterDocument,
  requireSafeChange,
  resolveCluster,
  sharedDefaults,
  sharedKubeletConfig,
  withEndpointPort,
} from './cluster-settings.render.ts';
import type {
  ClusterConnection,
  ControlPlaneSpec,
  ExistingControlPlane,
  NodeRequest,
  ObservedNode,
} from '../node/inputs.ts';
import { pkiResources } from './pki.render.ts';
import { podResources } from './pods.render.ts';
import { etcdToJoin } from '../etcd/joining.observe.ts';
import { type Run, clientOf } from '../engine/run.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { STATED_DEFAULT } from '../support/findings.ts';
import { ADMIN_KUBECONFIG, CA_CERTIFICATE } from '../support/paths.ts';
import { silentReporter } from '../support/reporter.ts';
import { validateAdmission } from '../node/admission.observe.ts';
import { chooseEndpoint } from './api-endpoint.observe.ts';
import type { Connecting } from '../node/cluster-connection.observe.ts';
import { checkExternalEtcd, controlPlaneCheck } from './checks.observe.ts';
import { readingAhead, specifyControlPlane } from './spec.observe.ts';
import { clusterOfStored, readExistingControlPlane, withStoredSettings } from './existing.observe.ts';
import { validateHost } from '../node/preflight/preflight.observe.ts';
import { fetchSharedFiles, requireSharedFiles, workerWithToken } from '../join/shared-files.observe.ts';

interface Found extends NodeRequest {
  installed: ExistingControlPlane;
}

const find = async (run: Run, request: NodeRequest): Promise<Found> => ({
  ...request,
  installed: await readExistingControlPlane(run, !request.mode.filesOnly, request.kubeconfig),
});

function choose(run: Run, { config, mode, installed }: Found, cluster: Cluster, facts: Facts): Promise<ControlPlane> {
  const { InitConfiguration: init, JoinConfiguration: join } = config.documents;
  const given = init?.localAPIEndpoint ?? join?.controlPlane?.localAPIEndpoint;
  const mayAssume = mode.isPreview === true || run.host.target.root !== '/';
  const mayMove = !installed.hasRun || (mode.phases.alone && mode.command === 'init');
  const startupSeconds = minorOf(cluster) >= 34 ? startupSecondsOf(config) : undefined;
  return chooseEndpoint(run, cluster, { facts, pods: installed.pods, given, startupSeconds, mayAssume, mayMove });
}

/** For init, whose config describes the cluster. */
export async function observeInit(run: Run, given: NodeRequest): Promise<ControlPlaneSpec> {
  const { installed: existing } = await find(run, given);
  const merged = existing.hasRun
    ? await (await import('../init/settings.observe.ts')).mergeWithCluster(run, given, existing)
    : undefined;
  const request = merged?.request ?? given;
  const found = { ...request, installed: existing };
  const { mode, config } = request;
  const { identity, role } = request.existing;
  if (identity && role === 'worker' && !mode.phases.alone && !(await run.host.target.stat(ADMIN_KUBECONFIG))) {
    const hint =
      "To change the node, run its join command again. To make a new cluster here, run 'nodeboot reset' first.";
    throw new NodebootError('OTHER_IDENTITY', `This host has joined the cluster at ${identity.access.server}`, hint);
  }

  let node: ControlPlane | undefined;
  const decide = async (facts: Facts): Promise<ClusterSettings> => {
    const cluster = decideCluster(run, { ...found, config: merged?.config ?? config }, facts);
    imagesOf(cluster);
    node = withEndpointPort(await choose(run, found, cluster, facts), existing.cluster);
    checkControlPlane(node);
    if (mode.phases.runs('preflight')) enforce(findOverlaps(cluster), run.reporter);
    // The first keys are made while the host is checked.
    if (mode.isWhole && !mode.dryRun && !identity)
      stockKeys(cluster.encryptionAlgorithm ?? DEFAULT_ALGORITHM, run.host.system.cpuCount());
    const own = config.documents.KubeletConfiguration ?? {};
    const kubeletConfig = merged?.kubelet
      ? sharedDefaults(cluster, merged.kubelet.to)
      : sharedKubeletConfig(request, cluster, existing.hasRun, own);
    return { clusterConfig: { ...cluster }, kubeletConfig };
  };
  const checkEtcd: Check = () => {
    const external = node?.cluster.etcd.external;
    return external && !existing.hasRun && !mode.dryRun ? checkExternalEtcd(run, external) : [];
  };
  // A new cluster may mount what this run is yet to write.
  const checkPaths: Check = ({ host }) =>
    node && existing.hasRun ? checkMountedPaths(host, mountedPathsOfCluster(node.cluster)) : [];
  const checks = [controlPlaneCheck(run, () => node, existing), checkPaths, checkEtcd];
  const host = await validateHost(run, request, { decide, checks });
  const spec = await specifyControlPlane(run, { host, node: node!, existing, repeats: mode.phases.alone });
  return { ...spec, sharedKubeletBefore: merged?.kubelet && sharedDefaults(node!.cluster, merged.kubelet.from) };
}

function decideCluster(run: Run, { config, mode, kubeconfig, installed }: Found, { kubeletVersion }: Facts): Cluster {
  const { phases } = mode;
  const { hasRun, pods, stored } = installed;
  const running = hasRun || kubeconfig ? installed.cluster : undefined;
  if (hasRun && !running && stored === 'unknown' && !hasClusterDocument(config) && !phases.alone) {
    throw new NodebootError(
      'API_UNREACHABLE',
      'This host has a control plane that nodeboot did not make, and its API server does not say how it is configured',
      "Start it ('nodeboot certs check-expiration' may show why it is down), or give its ClusterConfiguration with --config.",
    );
  }
  // A whole run says that the kubelet is missing, and certificates need no version.
  const needsOne =
    phases.alone && ['etcd', 'control-plane', 'upload-config', 'addon'].some((name) => phases.runs(name));
  const isLive = !mode.dryRun && run.host.target.root === '/';
  // A label says something of the installed kubelet, and nothing of one that is assumed.
  const label = config.documents.ClusterConfiguration?.kubernetesVersion;
  const isUnknown = kubeletVersion.source === STATED_DEFAULT && (!!label || (needsOne && isLive));
  const version = (hasRun && versionOfPod(pods['kube-apiserver'])) || (isUnknown ? '' : kubeletVersion.value);
  const cluster = resolveCluster(config, running, version);
  if (cluster.kubernetesVersion === 'v') throw noVersion();

  const lost = phases.runs('upload-config/kubeadm') && settingsNotStored(cluster).join(', ');
  const consequence = 'other control planes and upgrades go without';
  if (lost) run.reporter.warn(`A 1.${minorOf(cluster)} cluster cannot store ${lost}: ${consequence}.`);
  if (phases.alone) return cluster;
  if (running) requireSafeChange(running, cluster, pods);
  // As with kubeadm, an add-on that is skipped stays off through upgrades.
  const off = <T>(phase: string, addon: T): T => (phases.runs(phase) ? addon : { ...addon, disabled: true });
  return { ...cluster, dns: off('addon/coredns', cluster.dns), proxy: off('addon/kube-proxy', cluster.proxy) };
}

/** For `check`. A host that is to join does not know its cluster's settings, and is checked against the defaults. */
export async function checksWithoutCluster(run: Run, request: NodeRequest, facts: Facts): Promise<Check[]> {
  const found = { ...request, installed: await readExistingControlPlane(run, false) };
  const { hasRun, cluster: known } = found.installed;
  const cluster = resolveCluster(request.config, hasRun ? known : undefined, facts.kubeletVersion.value);
  const node = await choose(run, found, cluster, facts);
  checkControlPlane(node);
  const mounted = mountedPathsOfCluster(cluster);
  return [controlPlaneCheck(run, () => node, found.installed), ({ host }) => checkMountedPaths(host, mounted)];
}

/** For join, which takes the cluster as it is. */
export async function observeJoin(run: Run, request: NodeRequest, connecting: Connecting): Promise<ControlPlaneSpec> {
  const found = await find(run, request);
  const { phases, filesOnly } = request.mode;
  const existing = found.installed;
  const key = request.config.documents.JoinConfiguration?.controlPlane?.certificateKey;
  // Until the cluster has answered, the host is checked as any node's.
  let node: ControlPlane | undefined;
  const decide = async (facts: Facts): Promise<Partial<ClusterSettings>> => {
    const cluster = await clusterToJoin(run, await connecting, found);
    checkControlPlane((node = await choose(run, found, cluster, facts)));
    return (await connecting).settings;
  };
  const checks = [controlPlaneCheck(run, () => node, existing, key !== undefined)];
  const host = await validateHost(run, request, { decide, checks });
  const connection = await connecting;
  const { cluster } = node!;
  await validateAdmission(run, host, connection);

  const downloads = key && phases.runs('control-plane-prepare/download-certs');
  const access = downloads && (connection.bootstrap ?? (await workerWithToken(run, request, connection)));
  const shared = access ? await fetchSharedFiles(run, access, cluster, key) : [];
  const files = readingAhead(run, shared);
  if (phases.runs('control-plane-prepare')) await requireSharedFiles(connection, cluster, files);
  const isNewMember = !existing.hasRun && !existing.pods.etcd && !filesOnly && phases.runs('control-plane-join/etcd');
  const etcdTag = isNewMember ? await etcdTagToJoin(run, files, node!) : undefined;
  return specifyControlPlane(run, { host, node: node!, existing, joins: true, shared, etcdTag, repeats: phases.alone });
}

async function etcdTagToJoin(run: Run, files: Reader, node: ControlPlane): Promise<string | undefined> {
  const { local } = node.cluster.etcd;
  if (!local || local.imageTag) return undefined;
  const { pods } = await etcdToJoin(run, files, node);
  const members = pods.flatMap((pod) => tagOfMirrorPod(pod, 'etcd') ?? []);
  return tagOfNewMember(tagOf(imageOf(node.cluster, 'etcd')), members);
}

async function clusterToJoin(run: Run, connection: ClusterConnection, { installed }: Found): Promise<Cluster> {
  const known = connection.bootstrap ? undefined : installed.cluster;
  const isFresh = connection.bootstrap ?? known;
  const settings = isFresh ? connection.settings : await fetchClusterSettings(clientOf(run, connection.cluster), run);
  const cluster = known ?? clusterOfStored(settings.clusterConfig ?? {});
  if (cluster.controlPlaneEndpoint || installed.hasRun) return cluster;
  throw new NodebootError(
    'CONFIG_INVALID',
    'This cluster has no controlPlaneEndpoint, so its nodes could not use a second control plane',
    "On the first control plane, run 'nodeboot init --control-plane-endpoint HOST:PORT' with a name that leads to all of them.",
  );
}

/**
 * For `status`: the certificates, kubeconfigs and manifests that a control plane should have by the cluster's `stored`
 * ClusterConfiguration, or without that, by its own record.
 */
export async function storedControlPlane(run: Run, host: ObservedNode, stored?: Fields): Promise<Resource[]> {
  const own = await readExistingControlPlane(run, false);
  const existing = stored ? withStoredSettings(own, stored) : own;
  const found = { ...host, installed: existing };
  const node = existing.cluster && (await choose(run, found, existing.cluster, host.kubelet.facts));
  // The proxy settings of whoever asks are not the control plane's, and a version behind has a probe of its own.
  const asking = { ...run, env: {}, reporter: silentReporter };
  const spec = node && (await specifyControlPlane(asking, { host, node, existing, repeats: false }));
  return spec ? [...pkiResources(spec, [CA_CERTIFICATE]), ...podResources(spec)] : [];
}
