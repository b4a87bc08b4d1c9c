// What a control plane puts into its cluster, once it serves.
import type { ApiObjectResource } from '../cluster/api-object.kind.ts';
import type { Notes } from '../cluster/record.kind.ts';
import { CERTS_SECRET } from '../cluster/uploaded-certs.ts';
import { type SettingsDocuments, settingsInFiles } from '../config/config.ts';
import { daemonOf, guardsJoins } from '../config/group-spec.ts';
import type { Resource } from '../engine/resource.ts';
import type { TokenRequest } from '../kube/tokens.ts';
import {
  CLUSTER_SETTINGS,
  KUBELET_SETTINGS,
  kubeadmConfigObjects,
  kubeletConfigObjects,
} from '../manifests/config-maps.render.ts';
import { NETWORK_KEY, type PodNetwork, isBuiltin, podNetworkRules } from '../manifests/pod-network.ts';
import { withQuickReadiness } from '../manifests/quick-start.ts';
import { ADMINS_GROUP, ownBinding } from '../manifests/rbac.render.ts';
import { nodeObject } from '../node/membership.render.ts';
import { idsOf, inPhase, resource } from '../registry/kinds.ts';
import { digestOf } from '../state/record.ts';
import { mergeFields } from '../support/data.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { CONTROL_PLANE_FILE } from '../support/paths.ts';
import {
  API_PHASES,
  PROXY_CONFIG,
  clusterObjects,
  taintsOf,
  tokenResourceId,
  updateOf,
} from './cluster-objects.render.ts';
import type { ControlPlaneSpec } from './inputs.ts';

export const SUBNET_CHECK = 'service-subnet';
export const UPLOADED_CERTS = objectName(CERTS_SECRET);

const JOIN_APPROVAL = 'join-approval';
const MARK_PHASES = ['mark-control-plane', 'control-plane-join/mark-control-plane'];

/** A later run changes only what it would do differently from the recorded run, so an administrator's edits stay. */
export function clusterResources(spec: ControlPlaneSpec, requests: TokenRequest[], ca: string): Resource[] {
  const { host, record, ignoresRecord } = spec;
  const { cluster } = spec.node;
  const { kubeconfig } = host;
  const { documents } = host.config;
  const proxyConfig = documents.KubeProxyConfiguration ?? record.proxyConfig ?? {};
  const files = settingsInFiles(host.config);
  const notes = {} as Notes;
  /** The fields of a resource that is applied once for each digest. */
  const once = (id: string, digest: string): { kubeconfig?: string; needs: string[]; isDone: boolean } => {
    notes[id] = { applied: { [id]: digest }, ...(id === PROXY_CONFIG && { proxyConfig }) };
    return { kubeconfig, needs: [SUBNET_CHECK], isDone: record.applied[id] === digest };
  };

  const all = clusterObjects({ ...spec, ca, kubeletConfig: host.kubelet.settings.kubeletConfig ?? {}, proxyConfig });
  const { podNetwork } = host.kubelet.settings;
  if (isBuiltin(podNetwork)) all.push(['upload-config/kubeadm', podNetworkRules()]);
  // A phase does again what it has done before, but must not give back the rights that an administrator has withdrawn.
  const isKept = ({ metadata }: ApiObject): boolean =>
    !(ignoresRecord && spec.existing.stored === 'present' && metadata.name === ADMINS_GROUP);
  const objects = all.flatMap(([phase, list, onRequest]) =>
    list.filter(isKept).map((given) => {
      const id = objectName(given);
      const object = forNetwork(given, podNetwork);
      const fields = { phase, onRequest, object, ...once(id, digestOf(object)), ...updateOf(object, spec) };
      const kind = SETTINGS_KINDS[id];
      if (kind && files[kind]) notes[id] = { ...notes[id], appliedFiles: { [kind]: files[kind] } };
      if (id === CLUSTER_SETTINGS) notes[id] = { ...notes[id], pendingFiles: undefined };
      return resource('api-object', id, { ...fields, ...(kind && settingsUpdate(id, spec)) });
    }),
  );
  // The next run reads kubeadm-config to tell what has changed, so that object changes last.
  const last = objects.find(({ id }) => id === CLUSTER_SETTINGS);
  if (last && spec.existing.hasRun) last.needs = idsOf(objects.filter((item) => item !== last));

  const tokens = requests.map(({ description = "Made by 'nodeboot init'", ...given }, index) => {
    const id = tokenResourceId(index);
    const request = { ...given, description };
    const twins = requests.slice(0, index).filter((other) => other.description === requests[index]?.description);
    const reuse = ignoresRecord ? undefined : twins.length;
    const needs = [SUBNET_CHECK, JOIN_APPROVAL, tokenResourceId(index - 1)];
    // A token that is no longer named, as after its file was deleted, is no request for a random one.
    const digest = (!given.token && record.applied[id]) || digestOf(given.token ?? '');
    return resource('bootstrap-token', id, { ...once(id, digest), needs, request, reuse });
  });
  const shown = { kubeconfig, onRequest: true, request: {}, reuse: 'any' as const, isDone: true };
  const upload = { cluster, key: documents.InitConfiguration?.certificateKey };
  const uploads = documents.NodebootConfiguration?.uploadCerts;
  return [
    resource('service-subnet', SUBNET_CHECK, { phase: API_PHASES, kubeconfig, cluster }),
    ...objects,
    ...inPhase('bootstrap-token', tokens),
    resource('bootstrap-token', tokenResourceId('shown'), { ...shown, phase: 'show-join-command' }),
    ...inPhase('upload-certs', [
      uploads && resource('uploaded-certs', UPLOADED_CERTS, { ...upload, ...once(UPLOADED_CERTS, 'uploaded') }),
    ]),
    ...roleResources(spec, notes),
  ];
}

function forNetwork(object: ApiObject, podNetwork: PodNetwork | undefined): ApiObject {
  const id = objectName(object);
  if (podNetwork && id === CLUSTER_SETTINGS)
    return mergeFields(object, { data: { [NETWORK_KEY]: podNetwork } }) as ApiObject;
  return isBuiltin(podNetwork) && id === 'Deployment/kube-system/coredns' ? withQuickReadiness(object) : object;
}

const SETTINGS_KINDS: Record<string, keyof SettingsDocuments | undefined> = {
  [CLUSTER_SETTINGS]: 'ClusterConfiguration',
  [KUBELET_SETTINGS]: 'KubeletConfiguration',
};

/** Settings that the cluster has are its own. Only what this run has changed in them is written. */
function settingsUpdate(id: string, spec: ControlPlaneSpec): Partial<ApiObjectResource> {
  const { existing, record, ignoresRecord, sharedKubeletBefore } = spec;
  if (ignoresRecord || !existing.cluster || !existing.hasRun) return {};
  if (id === CLUSTER_SETTINGS)
    return existing.stored === 'present' ? { isDone: false, from: kubeadmConfigObjects(existing.cluster)[0] } : {};
  if (record.applied[id] === undefined) return {};
  // This node may have its kubelet config from a rollout that has failed elsewhere.
  return sharedKubeletBefore ? { isDone: false, from: kubeletConfigObjects(sharedKubeletBefore)[0] } : { isDone: true };
}

/** The Node of a control plane, its part in approving joins, nodeboot's rights, and the record of what has gone into the cluster. */
export function roleResources({ host, node, record, ignoresRecord }: ControlPlaneSpec, others: Notes = {}): Resource[] {
  const labels = nodeObject(host);
  const taints = taintsOf(host);
  const role = { taints, earlier: ignoresRecord ? [] : record.taints };
  const marked = { ...labels, id: 'node/role', phase: MARK_PHASES, role };
  const notes = { ...others, [marked.id]: { taints } };
  const noted = resource('record', CONTROL_PLANE_FILE, { phase: [...API_PHASES, ...MARK_PHASES], record, notes });
  const { name, kubeconfig, config } = host;
  const approval = {
    phase: 'bootstrap-token',
    name,
    kubeconfig,
    approves: guardsJoins(daemonOf(config), node.cluster),
  };
  const rights = resource('api-object', objectName(ownBinding()), { kubeconfig, object: ownBinding() });
  return [marked, { ...labels, needs: [marked.id] }, resource('join-approval', JOIN_APPROVAL, approval), rights, noted];
}
