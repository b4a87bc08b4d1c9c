// A control plane whose etcd gets other data. Its kubelet is held from before that until every file is in place.
import { nodeDocumentOf } from '../../config/node-spec.ts';
import { ownMembership } from '../../control-plane/control-plane.render.ts';
import type { ControlPlaneSpec } from '../../control-plane/inputs.ts';
import { pkiResources } from '../../control-plane/pki.render.ts';
import { healthId, runningPod } from '../../control-plane/pods.render.ts';
import { COMMIT_POINT, KUBELET_ENABLED, KUBELET_HELD, KUBELET_SERVICE, runningId } from '../../engine/ids.ts';
import type { Resource } from '../../engine/resource.ts';
import type { ServiceStatus } from '../../host/init-system.ts';
import { sharedServer } from '../../manifests/cluster.ts';
import { mountsOfPod } from '../../manifests/mounts.ts';
import { dataDirOfPod, imageOfPod } from '../../manifests/read-pod.ts';
import { COMPONENTS } from '../../manifests/static-pod.render.ts';
import { asHeld, kubeletHealth, nodeResources } from '../../node/node.render.ts';
import type { RunningNode } from '../../node/running-node.observe.ts';
import { fileResource, idsOf, resource } from '../../registry/kinds.ts';
import { pullAfterRegistries } from '../../runtime/registries/pulls.render.ts';
import type { Pods } from '../../state/pods.observe.ts';
import { checksumOf } from '../../support/checksum.ts';
import { CONTROL_PLANE_FILE } from '../../support/paths.ts';
import type { FileWithContent } from '../format.ts';
import type { Backup } from '../read.observe.ts';
import type { EtcdRestore } from './etcd-restore.kind.ts';
import { restoreImageOf } from './etcdutl.render.ts';

export const RESTORED_DATA = 'etcd-data';

type Data = Pick<EtcdRestore, 'socket' | 'cgroupDriver' | 'backup' | 'isDone'> & { ignoredChecks: string[] };

/** `files` are those of the backup that this host is to get. The spec's existing pods are the backup's. */
export function restoreResources(spec: ControlPlaneSpec, files: FileWithContent[], data: Data): Resource[] {
  const { host, node, record } = spec;
  const { pods } = spec.existing;
  const status = host.service!;
  // A file that differs is copied first: the data that is set aside may need the keys that it has.
  const restored = files.map(({ path, content, mode }) => ({
    ...fileResource({ path, content, mode, secret: true }, { checksum: checksumOf(content) }),
    id: `backup${path}`,
    needs: files.flatMap((copy) => (copy.path.startsWith(`${path}.before-`) ? `backup${copy.path}` : [])),
  }));
  const mounts = Object.values(pods).flatMap(mountsOfPod);
  const folders = [
    ...mounts.flatMap(({ pathType, hostPath }) => (pathType === 'Directory' ? hostPath : [])),
    ...[nodeDocumentOf(host.config).patches?.directory ?? []].flat(),
  ];
  const own = [
    ...restored,
    ...folders.map((path) => resource('folder', path, { mode: 0o755 })),
    resource('record', CONTROL_PLANE_FILE, { record }),
    ...pkiResources(spec, idsOf(restored)),
  ];
  const membership = ownMembership(spec);
  const kubelet = nodeResources(
    { ...host, service: pods.etcd ? asHeld(status) : status },
    { ...membership, needs: idsOf(own) },
  );
  const images = [
    ...Object.values(pods).map((pod) => imageOfPod(pod) ?? ''),
    ...(pods.etcd ? [restoreImageOf(pods.etcd)] : []),
  ];
  const needs = [KUBELET_SERVICE, healthId('kube-apiserver')];
  return pullAfterRegistries(host.registries, [
    pulled([...new Set(images)], data, host.spec.ignoredChecks),
    ...aroundData(pods, status, data, [...own, ...kubelet]),
    ...proofs(pods, data, node.cluster.certificatesDir, kubeletHealth(host.kubelet)),
    resource('heartbeat', 'registered', { name: host.name, asAdmin: true, needs }),
  ]);
}

/** For --keep-data and for a bare snapshot, which change no file of the node. */
export function keepDataResources(pods: Pods, node: RunningNode, data: Data): Resource[] {
  const status = asHeld(node.status);
  const kubelet = [
    resource('service', KUBELET_ENABLED, { state: 'enabled', status }),
    resource('service', KUBELET_SERVICE, { state: 'running', status, needs: [KUBELET_ENABLED] }),
  ];
  return [
    pulled([restoreImageOf(pods.etcd!)], data),
    ...aroundData(pods, node.status, data, kubelet),
    ...proofs(pods, data, node.certificatesDir, kubeletHealth(node)),
  ];
}

const pulled = (images: string[], { socket }: Data, ignoredChecks: string[] = []): Resource =>
  resource('image', 'images', { socket, images, policy: {}, ignoredChecks });

/** Puts the data before all else, and enables the kubelet last: a boot in between would start etcd on no data, or the wrong one. */
function aroundData({ etcd: pod }: Pods, status: ServiceStatus, data: Data, rest: Resource[]): Resource[] {
  if (!pod) return rest;
  const dataDir = dataDirOfPod(pod)!;
  const files = idsOf(rest.filter(({ kind }) => !['service', 'unit-reload'].includes(kind)));
  const after = ({ id, needs = [] }: Resource): string[] => [
    ...needs,
    RESTORED_DATA,
    ...(id === KUBELET_ENABLED ? files : []),
  ];
  return [
    resource('service', KUBELET_HELD, { state: 'held', status }),
    resource('folder', dataDir, { mode: 0o700 }),
    resource('etcd-restore', RESTORED_DATA, { ...data, pod, needs: [KUBELET_HELD, dataDir] }),
    ...rest.filter(({ id }) => id !== dataDir).map((item) => ({ ...item, needs: after(item) })),
  ];
}

/** Once the API server is healthy, the cluster takes writes that an undo would lose. */
function proofs(pods: Pods, { socket, ignoredChecks }: Data, certificatesDir: string, kubelet: Resource): Resource[] {
  const running = COMPONENTS.filter((name) => pods[name]).flatMap((component) =>
    runningPod({ component, socket }, certificatesDir, [kubelet.id]),
  );
  // Pods that were ended with the old data are not started a second time for their certificates.
  const once = running.map((item) => (pods.etcd && 'certificates' in item ? { ...item, certificates: [] } : item));
  const alarms = pods.etcd
    ? [resource('etcd-alarms', 'etcd-alarms', { ignoredChecks, needs: [runningId('etcd')] })]
    : [];
  const needs = [healthId('kube-apiserver'), ...idsOf(alarms)];
  return [kubelet, ...once, ...alarms, resource('commit-point', COMMIT_POINT, { needs })];
}

/** The cluster's address before the restore, if it has no endpoint and the host is at another. */
export function formerServer({ node }: ControlPlaneSpec, { address }: Backup): string | undefined {
  const former = sharedServer({ ...node, address });
  return former === sharedServer(node) ? undefined : former;
}
