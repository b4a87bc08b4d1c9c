import { COMPONENTS, manifestPath } from '../control-plane/static-pod.ts';
import type { DesiredFile } from '../engine/files.ts';
import type { GuardedKinds } from '../engine/guards.ts';
import type { Resource } from '../engine/resource.ts';
import type { FileResource } from './file.ts';
import { afterRun, guardsFor } from './guards.ts';

const LOADERS = {
  file: () => import('./file.ts'),
  'file-copy': () => import('./file-copy.ts'),
  folder: () => import('./folder.ts'),
  contents: () => import('./contents.ts'),
  'set-aside': () => import('./set-aside.ts'),
  mounts: () => import('./mounts.ts'),
  'kernel-module': () => import('./kernel-module.ts'),
  sysctl: () => import('./sysctl.ts'),
  image: () => import('./image.ts'),
  'commit-point': () => import('./commit-point.ts'),

  release: () => import('./install/release.ts'),
  bundle: () => import('./install/bundle.ts'),
  containerd: () => import('./install/containerd.ts'),
  'image-archive': () => import('./install/image-archive.ts'),

  service: () => import('./kubelet/service.ts'),
  'unit-reload': () => import('./kubelet/unit-reload.ts'),
  'kubelet-health': () => import('./kubelet/kubelet-health.ts'),
  heartbeat: () => import('./kubelet/heartbeat.ts'),

  authority: () => import('./pki/authority.ts'),
  certificate: () => import('./pki/certificate.ts'),
  kubeconfig: () => import('./pki/kubeconfig.ts'),
  'signing-key': () => import('./pki/signing-key.ts'),
  'node-certificate': () => import('./pki/node-certificate.ts'),

  'static-pod': () => import('./pods/static-pod.ts'),
  'running-pod': () => import('./pods/running-pod.ts'),
  'kept-encryption': () => import('./pods/kept-encryption.ts'),
  'pod-health': () => import('./pods/pod-health.ts'),
  sandboxes: () => import('./pods/sandboxes.ts'),

  'etcd-member': () => import('./cluster/etcd-member.ts'),
  'vacant-endpoint': () => import('./cluster/vacant-endpoint.ts'),
  'stored-data': () => import('./cluster/stored-data.ts'),
  'etcd-snapshot': () => import('./cluster/etcd-snapshot.ts'),
  'etcd-restore': () => import('./cluster/etcd-restore.ts'),
  'mirror-pod': () => import('./cluster/mirror-pod.ts'),
  'api-object': () => import('./cluster/api-object.ts'),
  'bootstrap-token': () => import('./cluster/bootstrap-token.ts'),
  'uploaded-certs': () => import('./cluster/uploaded-certs.ts'),
  'service-subnet': () => import('./cluster/service-subnet.ts'),
  node: () => import('./cluster/node.ts'),
  'node-ready': () => import('./cluster/node-ready.ts'),
  record: () => import('./cluster/record.ts'),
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

export const RESOURCE_KINDS: GuardedKinds = {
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
