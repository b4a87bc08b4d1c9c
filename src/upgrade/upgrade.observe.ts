// Reads and checks everything that an upgrade of this node depends on.
import { askCluster, serverOfCluster } from '../cluster/admin-api.ts';
import { clusterOfStored, readExistingControlPlane } from '../control-plane/existing.observe.ts';
import type { ExistingControlPlane } from '../control-plane/inputs.ts';
import { clientOf } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { awaitNoDisruption } from '../etcd/disruption-lock.ts';
import { refuseRemovedMember } from '../etcd/removal.observe.ts';
import { enforce } from '../health/preflight.ts';
import { type Installation, installingOf } from '../install/install.render.ts';
import type { Api } from '../kube/api.ts';
import { type ClusterSettings, fetchClusterSettings } from '../kube/settings.observe.ts';
import type { Cluster } from '../manifests/cluster.ts';
import { versionOfPod } from '../manifests/read-pod.ts';
import { isOlder, resolveVersion } from '../manifests/version-label.ts';
import { connectAsMember } from '../node/cluster-connection.observe.ts';
import { afterInstall, detectHost } from '../node/detect/host.observe.ts';
import type { Check, ClusterConnection, NodeRequest } from '../node/inputs.ts';
import { NODE_CHECKS } from '../node/preflight/checks.ts';
import { checkHost } from '../node/preflight/preflight.observe.ts';
import { checkSystemVerification } from '../node/preflight/system.observe.ts';
import { adminClient } from '../state/admin.ts';
import { type ExistingNode, readExistingNode } from '../state/existing-node.observe.ts';
import { nodeClient } from '../state/identity.ts';
import { BALANCER_SERVER, hasLocalBalancer } from '../support/balancer-address.ts';
import { type Fields, mergeFields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import type { Finding } from '../support/findings.ts';
import { checkApiServers } from './cluster-checks.observe.ts';
import { type LiveCluster, readLiveCluster } from './cluster.observe.ts';
import { observeControlPlane } from './control-plane.observe.ts';
import { droppedFromKubelet } from './dropped.observe.ts';
import { requestUpgrade } from './request.observe.ts';
import { type SettingsChange, clusterAfter, flatten, kubeletAfter } from './settings-change.ts';
import { checkStep } from './skew.ts';
import type { UpgradeSpec } from './upgrade-spec.ts';
import type { Upgrade } from './upgrade.render.ts';

export interface ObservedUpgrade extends Upgrade {
  spec: UpgradeSpec;
  /** The version in the cluster's settings. */
  from: string;
  findings: Finding[];
  etcdBytes?: number;
  installation?: Installation;
}

export async function observeUpgrade(session: Session, spec: UpgradeSpec): Promise<ObservedUpgrade> {
  const existing = await readExistingNode(session.host.target);
  const identity = requireNode(spec, existing);
  const isResumed = session.unfinished()?.owner?.command === session.mode.command;
  await refuseRemovedMember(session);
  // A control plane that another run is restarting would fail the checks of the cluster's health.
  if (existing.role === 'control-plane' && !isResumed) await awaitNoDisruption(session, spec.kubeconfig);
  const stored = await readCluster(session, spec, existing, isResumed);
  const { settings, controlPlane, live, selectedConfig } = withChange(stored, spec.change ?? {}, existing);
  const running = controlPlane?.cluster ?? clusterOfStored(settings.clusterConfig);
  // A field that a rollout takes out was the cluster's too, and must not stay as the node's own.
  const base = mergeFields(
    stored.settings.kubeletConfig,
    flatten({ shared: settings.kubeletConfig, selected: selectedConfig }),
  );
  let request: NodeRequest = { ...(await requestUpgrade(session, spec, existing, base)), selectedConfig };
  // Whichever phases run, they concern the running host.
  let detected = await detectHost(session, { ...request, isLive: true });

  const from = running.kubernetesVersion;
  const { install } = spec;
  const bundle =
    install?.bundle && (await (await import('../install/bundle/read.observe.ts')).openBundle(session, install.bundle));
  const atHand = bundle?.index.kubernetesVersion ?? detected.facts.kubeletVersion.value;
  // A worker follows the version that the control planes have stored.
  const own = versionOfPod(controlPlane?.pods['kube-apiserver']);
  const { kubeletVersion: ofKubeletAlone } = spec.change ?? {};
  const ofRollout =
    controlPlane && spec.change && (ofKubeletAlone ? own : clusterAfter(spec.change, running).kubernetesVersion);
  const version = ofRollout ?? chooseVersion(spec, from, atHand);
  // Nothing else can be checked for a version that is out of reach.
  const ofStep = checkStep(own ? [from, own] : [from], version);
  if (ofStep.length > 0) enforce((session.result.checks = ofStep), session.reporter);

  const cluster = { ...running, kubernetesVersion: version };
  const ofKubelet = { ...cluster, kubernetesVersion: ofKubeletAlone ?? version };
  const installation =
    install &&
    (await (await import('./install.observe.ts')).observeUpgradeInstall(session, install, request, ofKubelet, bundle));
  if (installation) {
    request = { ...request, installing: installingOf(installation) };
    detected = afterInstall(detected, request.installing);
    session.result.facts = detected.facts;
  }
  const kubeletVersion = detected.facts.kubeletVersion.value;
  const ofNextKubelet: Check = (context) => checkSystemVerification({ ...context, kubeletVersion: version.slice(1) });
  const checks = NODE_CHECKS.map((check) =>
    check === checkSystemVerification && isOlder(kubeletVersion, version) ? ofNextKubelet : check,
  );
  const known = { ...detected, settings: { ...settings, clusterConfig: ofKubelet } };
  const { node: host, findings: ofHost } = await checkHost(session, request, known, checks);
  const connection = await withoutUnwantedBalancer(session, cluster, await connectAsMember(session, request, identity));
  const upgrade = { spec, from, cluster, host, connection, live, installation };
  const ofNode = [...ofHost, ...droppedFromKubelet(host, version)];
  if (!controlPlane)
    return {
      ...upgrade,
      findings: [await checkApiServers(session, identity.access, kubeletVersion, version), ...ofNode],
    };
  const observed = await observeControlPlane(session, {
    bundled: bundle ? bundle.index.images.map(({ name }) => name) : undefined,
    ...upgrade,
    existing: controlPlane,
    isResumed,
    files: settings.files,
  });
  return { ...upgrade, ...observed, findings: [...observed.findings, ...ofNode] };
}

/** A node of a cluster that has given up the local balancer goes to the address that the cluster has now. */
async function withoutUnwantedBalancer(
  session: Session,
  cluster: Cluster,
  connection: ClusterConnection,
): Promise<ClusterConnection> {
  if (connection.cluster.server !== BALANCER_SERVER || hasLocalBalancer(cluster)) return connection;
  const server = await serverOfCluster(clientOf(session, connection.cluster), cluster.controlPlaneEndpoint, session);
  return { ...connection, cluster: { ...connection.cluster, server } };
}

function requireNode({ step }: UpgradeSpec, { identity, role }: ExistingNode): NonNullable<ExistingNode['identity']> {
  if (!identity)
    throw new NodebootError('USAGE', 'This host has not joined a cluster', 'Run this on one of its nodes.');
  if (step === 'node' || role === 'control-plane') return identity;
  throw new NodebootError(
    'USAGE',
    `upgrade ${step} is for a control plane, and this node is a worker`,
    "Run it on a control plane, and then 'nodeboot upgrade node' here.",
  );
}

type ClusterReading = { settings: ClusterSettings; controlPlane?: ExistingControlPlane; live?: LiveCluster };

async function readCluster(
  session: Session,
  { kubeconfig }: UpgradeSpec,
  existing: ExistingNode,
  isResumed: boolean,
): Promise<ClusterReading> {
  const isWorker = existing.role !== 'control-plane';
  const api = await (isWorker && !kubeconfig ? nodeClient(session) : adminClient(session, kubeconfig));
  if (isWorker) return { settings: await fetchClusterSettings(api, session) };

  const read = async (client: Api, signal: AbortSignal): Promise<ClusterReading> => {
    const run = { ...session, signal };
    const settings = await fetchClusterSettings(client, run);
    const live = await readLiveCluster(run, client);
    return { settings, live, controlPlane: await readExistingControlPlane(session, true, kubeconfig) };
  };
  if (!isResumed) return read(api, session.signal);
  // The killed run may have left an API server that never starts. It stored the settings before it touched that.
  const asked = await askCluster(session, Promise.resolve(api), read);
  const controlPlane = asked ? undefined : await readExistingControlPlane(session, false);
  if (!controlPlane?.record) return asked?.answer ?? read(api, session.signal);
  const { cluster } = controlPlane.record;
  const settings = { clusterConfig: { ...cluster }, kubeletConfig: existing.settings.kubeletConfig ?? {} };
  return { settings, controlPlane: { ...controlPlane, cluster } };
}

/** As if the settings had been edited so, at the version that they have. */
function withChange(
  read: ClusterReading,
  change: SettingsChange,
  { state }: ExistingNode,
): ClusterReading & { selectedConfig?: Fields } {
  const { settings, controlPlane } = read;
  const { shared, selected } = kubeletAfter(change, {
    shared: settings.kubeletConfig,
    selected: state?.selectedConfig,
  });
  const cluster = controlPlane?.cluster;
  const edited = cluster && change.cluster && clusterAfter({ ...change, kubernetesVersion: undefined }, cluster);
  return {
    ...read,
    settings: { ...settings, kubeletConfig: shared },
    controlPlane: edited ? { ...controlPlane, cluster: edited } : controlPlane,
    selectedConfig: selected,
  };
}

/** nodeboot looks no version up. Without one, `plan` and `diff` take the bundle's or the installed kubelet's if that is newer. */
function chooseVersion({ step, kubernetesVersion: given }: UpgradeSpec, running: string, atHand: string): string {
  const takesNewer = (step === 'plan' || step === 'diff') && isOlder(running, atHand);
  return given || takesNewer ? resolveVersion(given, atHand).replace(/^v?/, 'v') : running;
}
