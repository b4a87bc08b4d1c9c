import { afterRun, guardsFor } from '../control-plane/guards.ts';
import type { DesiredFile } from '../engine/files.ts';
import type { FileResource } from '../engine/kinds/file.kind.ts';
import type { Kinds, Resource } from '../engine/resource.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';

const LOADERS = {
  file: () => import('../engine/kinds/file.kind.ts'),
  'file-copy': () => import('../engine/kinds/file-copy.kind.ts'),
  folder: () => import('../engine/kinds/folder.kind.ts'),
  contents: () => import('../reset/contents.kind.ts'),
  'set-aside': () => import('../reset/set-aside.kind.ts'),
  mounts: () => import('../reset/mounts.kind.ts'),
  'kernel-module': () => import('../node/kinds/kernel-module.kind.ts'),
  sysctl: () => import('../node/kinds/sysctl.kind.ts'),
  image: () => import('../runtime/image.kind.ts'),
  'pod-network': () => import('../network/pod-network.kind.ts'),
  'late-image': () => import('../runtime/late-image.kind.ts'),
  crio: () => import('../runtime/registries/crio.kind.ts'),
  'commit-point': () => import('../engine/kinds/commit-point.kind.ts'),

  release: () => import('../install/release.kind.ts'),
  bundle: () => import('../install/bundle/bundle.kind.ts'),
  'selinux-labels': () => import('../install/selinux-labels.kind.ts'),
  containerd: () => import('../install/containerd.kind.ts'),
  'image-archive': () => import('../install/bundle/image-archive.kind.ts'),

  service: () => import('../node/kinds/service.kind.ts'),
  balancer: () => import('../balancer/balancer.kind.ts'),
  'unit-reload': () => import('../node/kinds/unit-reload.kind.ts'),
  'kubelet-health': () => import('../node/kinds/kubelet-health.kind.ts'),
  checkpoint: () => import('../node/kinds/checkpoint.kind.ts'),
  heartbeat: () => import('../node/kinds/heartbeat.kind.ts'),

  authority: () => import('../certs/authority.kind.ts'),
  certificate: () => import('../certs/certificate.kind.ts'),
  kubeconfig: () => import('../certs/kubeconfig.kind.ts'),
  'kubeconfig-server': () => import('../certs/kubeconfig-server.kind.ts'),
  'signing-key': () => import('../certs/signing-key.kind.ts'),
  'node-certificate': () => import('../certs/node-certificate.kind.ts'),

  'static-pod': () => import('../pods/static-pod.kind.ts'),
  'running-pod': () => import('../pods/running-pod.kind.ts'),
  'kept-encryption': () => import('../pods/kept-encryption.kind.ts'),
  'pod-health': () => import('../pods/pod-health.kind.ts'),
  'pod-start': () => import('../pods/pod-start.kind.ts'),
  sandboxes: () => import('../reset/sandboxes.kind.ts'),

  'etcd-member': () => import('../etcd/etcd-member.kind.ts'),
  'etcd-peer': () => import('../move/etcd-peer.kind.ts'),
  'vacant-endpoint': () => import('../control-plane/vacant-endpoint.kind.ts'),
  'stored-data': () => import('../control-plane/stored-data.kind.ts'),
  'etcd-snapshot': () => import('../etcd/etcd-snapshot.kind.ts'),
  backup: () => import('../backup/backup.kind.ts'),
  'etcd-restore': () => import('../backup/restore/etcd-restore.kind.ts'),
  'etcd-alarms': () => import('../backup/restore/etcd-alarms.kind.ts'),
  'dead-node': () => import('../reset/dead-node.kind.ts'),
  'mirror-pod': () => import('../pods/mirror-pod.kind.ts'),
  'api-object': () => import('../cluster/api-object.kind.ts'),
  addons: () => import('../addons/addons.kind.ts'),
  'bootstrap-token': () => import('../cluster/bootstrap-token.kind.ts'),
  'uploaded-certs': () => import('../cluster/uploaded-certs.kind.ts'),
  'service-subnet': () => import('../cluster/service-subnet.kind.ts'),
  node: () => import('../node/kinds/node.kind.ts'),
  'node-ready': () => import('../node/kinds/node-ready.kind.ts'),
  'join-approval': () => import('../groups/join-approval.kind.ts'),
  'node-roles': () => import('../groups/node-roles.kind.ts'),
  record: () => import('../cluster/record.kind.ts'),
};

type KindName = keyof typeof LOADERS;
type KindOf<Name extends KindName> = Awaited<ReturnType<(typeof LOADERS)[Name]>>['kind'];
type FieldsOf<Name extends KindName> = Omit<Parameters<NonNullable<KindOf<Name>['verify']>>[0], 'kind' | 'id'>;

export function resource<Name extends KindName>(kind: Name, id: string, fields: FieldsOf<Name>): Resource {
  return { kind, id, ...fields };
}

export function fileResource(file: DesiredFile, more?: Partial<FileResource>): Resource {
  return { kind: 'file', id: file.path, ...file, ...more };
}

/** Gives this phase to the resources that do not say which is theirs. */
export const inPhase = (phase: string, list: (Resource | false | undefined)[]): Resource[] =>
  list.flatMap((item) => (item ? { phase, ...item } : []));

export const idsOf = (resources: Resource[]): string[] => resources.map(({ id }) => id);

export const RESOURCE_KINDS: Kinds = {
  load: async (name) => (Object.hasOwn(LOADERS, name) ? (await LOADERS[name as KindName]()).kind : undefined),
  guardsFor,
  afterRun,
  // A version 1 journal names a control plane's manifests, but not their pods or etcd's data.
  impliedBy: (entries, since) =>
    entries.flatMap(({ kind, target, existed }) => {
      const name = kind === 'file' && COMPONENTS.find((component) => manifestPath(component) === target);
      const pod = { kind: 'static-pod', since, isNew: !existed, wasRunning: existed, founds: !existed };
      return name ? [{ ...pod, target: name }] : [];
    }),
};
