// A node at the cluster's new version, and then the cluster's own objects. The phases are those of `kubeadm upgrade`.
import type { HostCertificate } from '../certs/host-certificate.ts';
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import { movedFrom, pkiResources } from '../control-plane/pki.render.ts';
import { healthId, podResources, snapshotBefore } from '../control-plane/pods.render.ts';
import { KUBELET_SERVICE } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import { linksOf } from '../install/store.ts';
import { minorOf } from '../kubelet/version.ts';
import { type Cluster, kubeletServer, sharedServer } from '../manifests/cluster.ts';
import { clusterInfoObjects, kubeadmConfigObjects, kubeletConfigObjects } from '../manifests/config-maps.render.ts';
import { OWN_CLIENT, certificatePath } from '../manifests/pki-plan.ts';
import { KUBELET_CLIENT_BINDING, adminBindings, bootstrapRules, ownBinding } from '../manifests/rbac.render.ts';
import { versionOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS, type Component, manifestPath } from '../manifests/static-pod.render.ts';
import type { ClusterConnection, ObservedNode } from '../node/inputs.ts';
import { KUBELET_MOVE, heartbeatOf, membershipOf } from '../node/membership.render.ts';
import { nodeResources } from '../node/node.render.ts';
import { expiryOf } from '../pki/inspect.ts';
import { idsOf, resource } from '../registry/kinds.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { CONTROL_PLANE_FILE, KUBELET_ENV_FILE, KUBELET_KUBECONFIG, STATE_FILE } from '../support/paths.ts';
import type { LiveCluster } from './cluster.observe.ts';

export interface ControlPlaneUpgrade extends ControlPlaneSpec {
  certificates: HostCertificate[];
  renews: boolean;
  /** etcd's manifest is not touched. */
  keepsEtcd: boolean;
  /** The kubelet's kubeconfig may be pointed at this host's own API server. */
  movesKubeconfig: boolean;
  observedAt: number;
}

export interface Upgrade {
  /** With the new version. */
  cluster: Cluster;
  host: ObservedNode;
  connection: ClusterConnection;
  controlPlane?: ControlPlaneUpgrade;
  /** Absent on a worker, and while the API server does not answer. */
  live?: LiveCluster;
}

const KUBELET_PHASES: Record<string, string | string[]> = {
  [KUBELET_KUBECONFIG]: 'kubeconfig',
  [KUBELET_MOVE]: 'kubeconfig',
  // It loses the flags that the new version has dropped.
  [KUBELET_ENV_FILE]: ['kubelet-config', 'post-upgrade'],
};

export const asPhase = (phase: string, resources: Resource[]): Resource[] =>
  resources.map((item) => ({ ...item, phase }));

const needing = (item: Resource, ids: string[]): Resource => ({ ...item, needs: [...(item.needs ?? []), ...ids] });

/** Whether a component of this host, or any of them, has yet to take the cluster's version. */
export const isBehind = (
  { existing, node }: ControlPlaneSpec,
  components: readonly Component[] = COMPONENTS.slice(1),
): boolean => components.some((name) => versionOfPod(existing.pods[name]) !== node.cluster.kubernetesVersion);

export function upgradeResources({ host, connection, controlPlane, live }: Upgrade): Resource[] {
  const membership = membershipOf(host, controlPlane ? withLocalServer(controlPlane, connection) : connection);
  const own = nodeResources(host, { ...membership, reason: undefined });
  // A new kubelet must not meet the old API server.
  const after = (item: Resource): Resource =>
    item.id === KUBELET_SERVICE ? needing(item, COMPONENTS.map(healthId)) : item;
  const kubelet = [...own.map(after), heartbeatOf(host, connection)].map((item) => ({
    ...item,
    phase: KUBELET_PHASES[item.id] ?? 'kubelet-config',
  }));
  if (!controlPlane) return kubelet;
  const replaced = asPhase('kubelet-config', podsOfNewKubelet(controlPlane, connection));
  return [
    ...asPhase('control-plane', controlPlaneResources(controlPlane, live !== undefined)),
    ...kubelet,
    ...replaced,
  ];
}

/**
 * containerd is settled before any pod is touched. The kubelet's link waits until the control plane is healthy, so that
 * not even a crash starts a new kubelet against an old API server.
 */
export function withSoftware(software: Resource[], upgrade: Resource[]): Resource[] {
  const isKubelet = (id: string): boolean => linksOf('kubelet').includes(id);
  const first = idsOf(software).filter((id) => !isKubelet(id));
  const ofKubelet = upgrade.find(({ id }) => id === KUBELET_SERVICE)?.needs ?? [];
  return [
    ...asPhase('kubelet-config', software).map((item) => (isKubelet(item.id) ? needing(item, ofKubelet) : item)),
    ...upgrade.map((item) => needing(item, item.id === KUBELET_SERVICE ? idsOf(software) : first)),
  ];
}

/** Puts steps between the kubelet's restart and all that it needs. */
export const withLastSteps = (steps: Resource[], upgrade: Resource[]): Resource[] =>
  upgrade.flatMap((item) => {
    if (item.id !== KUBELET_SERVICE) return item;
    const before = asPhase('kubelet-config', steps).map((step) => needing(step, item.needs ?? []));
    return [...before, needing(item, idsOf(steps))];
  });

/** A kubelet of another minor version hashes the manifests otherwise, and so replaces every static pod. */
function podsOfNewKubelet({ host }: ControlPlaneSpec, { node }: ClusterConnection): Resource[] {
  const { kubeletVersion, criSocket } = host.kubelet.facts;
  const reported = node?.status?.nodeInfo?.kubeletVersion;
  if (minorOf(reported ?? '') === minorOf(kubeletVersion.value)) return [];
  const followsKubelet = reported ? 'other-minor' : 'unknown';
  const idOf = (component: Component): string => `${healthId(component)}/again`;
  // One at a time, since a leader's lease is freed through the API server.
  return COMPONENTS.map((component, index) => {
    const needs = [KUBELET_SERVICE, ...COMPONENTS.slice(0, index).map(idOf)];
    return resource('pod-health', idOf(component), { component, socket: criSocket.value, followsKubelet, needs });
  });
}

/** Through the shared endpoint, a control plane's kubelet could reach an API server that is not upgraded yet. */
function withLocalServer(
  { node, movesKubeconfig }: ControlPlaneUpgrade,
  connection: ClusterConnection,
): ClusterConnection {
  const { cluster } = connection;
  const moves = movesKubeconfig && cluster.server === sharedServer(node);
  return moves ? { ...connection, cluster: { ...cluster, server: kubeletServer(node) } } : connection;
}

function controlPlaneResources(spec: ControlPlaneUpgrade, isLive: boolean): Resource[] {
  const { record, host, node, keepsEtcd } = spec;
  const ofKubelets = adminBindings().filter(({ metadata }) => metadata.name === KUBELET_CLIENT_BINDING);
  const binding = isLive ? [...ofKubelets, ownBinding()] : [];
  const access = objectResources('control-plane', binding, host);
  // A new certificate for the kubelets may lack the group that gave the old one its rights.
  const client = certificatePath('apiserver-kubelet-client', node.cluster.certificatesDir);
  const pki = renewals(spec).map((item) => (item.id === client ? { ...item, needs: idsOf(access) } : item));
  // A run that finishes this one finds the settings in the records. No key is made while a component is down.
  const all = podResources(spec, [CONTROL_PLANE_FILE, STATE_FILE, ...idsOf(pki)]);
  const pods = all
    .filter(({ id }) => !keepsEtcd || id !== manifestPath('etcd'))
    .map((item) => (item.kind === 'running-pod' ? { ...item, precedesKubelet: true } : item));
  // The kubeconfigs leave the address that the record names, so it changes after them.
  const needs = movedFrom(spec).length > 0 ? idsOf(pki) : [];
  return [
    ...snapshotBefore(pods),
    resource('record', CONTROL_PLANE_FILE, { record, needs }),
    ...access,
    ...pki,
    ...pods,
  ];
}

/** The certificates that this host can sign: all are renewed with a new version, and any that is near its end. */
function renewals(spec: ControlPlaneUpgrade): Resource[] {
  return pkiResources(spec).flatMap((item) => {
    const held = spec.certificates.find(({ path }) => path === item.id);
    if (!held && item.id === certificatePath(OWN_CLIENT, spec.node.cluster.certificatesDir)) return [item];
    if (!held || held.isExternal || held.usedBy === 'kubelet') return [];
    const { certificate, usedBy = 'etcd' } = held;
    const start = Date.parse(certificate.validFrom);
    const end = expiryOf(certificate).getTime();
    const isDue =
      isBehind(spec, [usedBy === 'etcd' ? 'kube-apiserver' : usedBy]) || end - spec.observedAt < (end - start) / 3;
    return [{ ...item, renew: spec.renews && isDue }];
  });
}

const objectResources = (
  phase: string,
  objects: ApiObject[],
  { kubeconfig }: ObservedNode,
  when: { onRequest?: boolean; isDone?: boolean } = {},
): Resource[] =>
  objects.map((object) => resource('api-object', objectName(object), { phase, kubeconfig, object, ...when }));

/**
 * The cluster's settings get the new version. With `isDone` they are still in the plan, so that it records the revision
 * of a run that was cut short. Access rules are the same in every version, so they are put back only on request.
 */
export function settingsResources({ cluster, host }: Upgrade, isDone: boolean): Resource[] {
  const [settings, ...readers] = kubeadmConfigObjects(cluster);
  const rules = (objects: ApiObject[]): ApiObject[] => objects.filter(({ kind }) => kind !== 'ConfigMap');
  const onRequest = { onRequest: true };
  return [
    ...objectResources('upload-config/kubeadm', [settings!], host, { isDone }),
    ...objectResources('upload-config/kubeadm', readers, host, onRequest),
    ...objectResources('upload-config/kubelet', rules(kubeletConfigObjects({})), host, onRequest),
    ...objectResources('bootstrap-token', [...bootstrapRules(), ...rules(clusterInfoObjects('', ''))], host, onRequest),
  ];
}
