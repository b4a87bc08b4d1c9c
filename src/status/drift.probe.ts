// How a node differs from what its last run made, and from what its cluster's settings have become.
import { isDeepStrictEqual } from 'node:util';
import { readOnlyMode } from '../config/mode.ts';
import { configInUse } from '../config/stored.ts';
import { STORED_DATA } from '../engine/ids.ts';
import type { Change, Resource } from '../engine/resource.ts';
import { clientOf } from '../engine/run.ts';
import { type Session, withEngine } from '../engine/session.ts';
import { ignoreFailures } from '../health/preflight.ts';
import { type Observation, type Probing, ask, failing, healthy, warning } from '../health/probe.ts';
import type { Node } from '../kube/objects.ts';
import { type ClusterSettings, fetchClusterSettings } from '../kube/settings.observe.ts';
import { versionOfPod } from '../manifests/read-pod.ts';
import { isOlder } from '../manifests/version-label.ts';
import { detectHost } from '../node/detect/host.observe.ts';
import type { ClusterConnection, ObservedNode } from '../node/inputs.ts';
import { membershipOf, nodeObject } from '../node/membership.render.ts';
import { observeNode } from '../node/node.observe.ts';
import { nodeResources } from '../node/node.render.ts';
import { askForOwnNode } from '../node/probes/cluster.probe.ts';
import { requestRunningNode } from '../node/request.observe.ts';
import { caFile } from '../node/trust.observe.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { reportOf } from '../rollout/node-labels.ts';
import { isUsable } from '../state/identity.ts';
import type { State } from '../state/state.ts';
import { silentReporter } from '../support/reporter.ts';
import { TimedOut } from '../support/waiting.ts';
import { describeDrift, differingNames } from './describe-drift.render.ts';

interface Comparison {
  changes: Change[];
  drift: Observation[];
  settings: Observation[];
}

export async function probeDrift(probing: Probing): Promise<Observation[]> {
  const { state, identity } = probing.subject;
  if (!state)
    return identity ? [warning('kubeadm joined this node, so drift is not known', "'nodeboot join' adopts it.")] : [];
  const { value: found, error } = await ask(probing, () => comparisonOf(probing, state));
  if (error instanceof TimedOut) throw error;
  // The node's own command would stop on this too.
  if (error) return [failing(error.message, error.hint)];
  probing.report.drift = found.changes.map(({ action, target }) => ({ action, target }));
  return found.drift;
}

export async function probeSettings(probing: Probing): Promise<Observation[]> {
  const { state } = probing.subject;
  // The probe of drift says why there is no comparison.
  return (state && (await ask(probing, () => comparisonOf(probing, state))).value?.settings) ?? [];
}

const comparisonOf = (probing: Probing, state: State): Promise<Comparison> =>
  probing.keep('comparison', () => {
    const mode = readOnlyMode(configInUse(state), probing.host.target.root);
    return withEngine(probing, RESOURCE_KINDS, mode, (session) => compareNode(probing, session, state));
  });

// The cluster is asked meanwhile, and a node is compared with its own records if that takes longer than this.
const CLUSTER_SHARE = 0.6;

async function compareNode(probing: Probing, session: Session, state: State): Promise<Comparison> {
  const request = await requestRunningNode(session, configInUse(state));
  const { identity } = request.existing;
  const isLive = session.host.target.root === '/';
  const asks = isLive && isUsable(identity);
  const quietly = { ...probing, reporter: silentReporter };
  const [host, ownNode, shared] = await Promise.all([
    detectHost(session, request),
    asks ? ask(probing, () => askForOwnNode(probing, identity.access.server), CLUSTER_SHARE) : undefined,
    asks ? ask(quietly, (asking) => askForSettings(asking, identity.access), CLUSTER_SHARE) : undefined,
  ]);
  const findings = isLive ? ignoreFailures(host.findings, request.spec.ignoredChecks) : [];
  const failures = findings.filter(({ outcome }) => outcome === 'fail');
  const ofHost = failures.map(({ check, message, hint }) => failing(`[${check}] ${message}`, hint));
  // Drift that is found from an assumed fact would be made up.
  if (failures.some(({ assumed }) => assumed)) return { changes: [], drift: ofHost, settings: [] };

  const node = await observeNode(session, request, host);
  const connection: ClusterConnection | undefined = identity && {
    cluster: identity.access,
    caFile: await caFile(session, request, identity.access.ca),
    settings: request.existing.settings,
    ...(ownNode?.value && !ownNode.value.error ? { node: ownNode.value.value } : { unreachable: 'It did not answer' }),
  };
  const own = [
    ...nodeResources(node, connection && { ...membershipOf(node, connection), reason: undefined }),
    ...(connection ? [nodeObject(node, connection)] : []),
  ];
  const compareWith = async (settings?: ClusterSettings): Promise<Change[]> => {
    const plan = await session.compare([...own, ...(await controlPlaneOf(session, node, settings))]);
    // What the guard refuses follows from other drift, or is for the probe of the data to say.
    const changes = plan.changes.filter((change) => !plan.view.changesOf(STORED_DATA).includes(change));
    // What a kubelet needs in order to start is no drift of one that is not running.
    return changes.filter(({ action, target }) => host.service?.pid || `${action} ${target}` !== 'restart kubelet');
  };
  const changes = await compareWith(shared?.value);
  const mayBeBehind = shared?.value && node.role === 'control-plane' && changes.length > 0;
  const local = mayBeBehind ? await compareWith() : changes;
  const isLocal = ({ target }: Change): boolean => local.some((change) => change.target === target);
  const drift = [...ofHost, ...describeDrift(changes.filter(isLocal), probing, node)];
  const behind = changes.flatMap((change) => (isLocal(change) || !change.target.startsWith('/') ? [] : change.target));
  const scratch = { ...session, reporter: silentReporter, result: { ...session.result } };
  const following = shared?.value && (await observeNode(scratch, request, host, shared.value));
  const settings = following ? compareSettings(probing, node, following, behind) : [];
  const differs = identity && settings.some(({ outcome }) => outcome !== 'pass');
  const ofRollout = differs
    ? await ask(probing, (asking) => askForRollout(asking, identity.access, connection?.node), 0.9)
    : undefined;
  return { changes, drift: drift.length > 0 ? drift : [healthy('None')], settings: ofRollout?.value ?? settings };
}

/** A node has a rollout's settings before the cluster has stored them. */
async function askForRollout(probing: Probing, access: Access, node?: Node): Promise<Observation[] | undefined> {
  const { readRollout } = await import('../rollout/record.ts');
  const { id = '', phase } = (await readRollout(clientOf(probing, access), probing.signal))?.rollout ?? {};
  if (phase === 'running')
    return [
      warning(`Not the stored ones, while the rollout ${id} is under way`, "'nodeboot rollout status' shows it."),
    ];
  if (phase === 'done' || reportOf(node, id)?.state !== 'done') return undefined;
  const hint = "Finish it, or take the nodes back with 'nodeboot rollout' on a control plane.";
  return [warning(`Those of the rollout ${id}, which has stopped before the cluster stored them`, hint)];
}

async function askForSettings(probing: Probing, access: Access): Promise<ClusterSettings | undefined> {
  if ((await askForOwnNode(probing, access.server)).error) return undefined;
  return fetchClusterSettings(clientOf(probing, access), probing);
}

/** The resources of a node's control plane, if it has one. Their code is loaded only then. */
async function controlPlaneOf(session: Session, node: ObservedNode, shared?: ClusterSettings): Promise<Resource[]> {
  if (node.role !== 'control-plane') return [];
  const { storedControlPlane } = await import('../control-plane/control-plane.observe.ts');
  return storedControlPlane(session, node, shared?.clusterConfig);
}

/** `following` is the node with the cluster's present settings, by which the files of `behind` would change. */
function compareSettings(
  { subject }: Probing,
  node: ObservedNode,
  following: ObservedNode,
  behind: string[],
): Observation[] {
  const hint = "Run 'nodeboot upgrade node' here.";
  const wanted = following.kubelet.settings.clusterConfig?.kubernetesVersion;
  const runs = versionOfPod(subject.pods['kube-apiserver']);
  if (runs && typeof wanted === 'string' && isOlder(runs, wanted))
    return [failing(`Behind the cluster: it is at ${wanted}, and this control plane runs ${runs}`, hint)];
  if (behind.length > 0) return [failing(`Behind the cluster: its settings have changed ${behind.join(', ')}`, hint)];
  const own = node.kubelet.config;
  const shared = following.kubelet.config;
  if (isDeepStrictEqual(own, shared)) return [healthy('Those of the cluster')];
  // What kubeadm wrote here may hold patches, of which nodeboot knows nothing.
  const report = (node.existing.adoptedFlags ?? node.existing.kubeadmConfig) ? warning : failing;
  return [report(`Behind the cluster: its kubelet config differs in ${differingNames(own, shared)}`, hint)];
}
