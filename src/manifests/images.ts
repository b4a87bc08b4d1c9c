import { pauseTag } from '../kubelet/version-table.ts';
import { NodebootError } from '../support/errors.ts';
import { type Cluster, DEFAULT_REPOSITORY, minorOf } from './cluster.ts';
import { MINIMUM_VERSIONS, etcdMinorOf } from './etcd-version.ts';

export type ImageName =
  'kube-apiserver' | 'kube-controller-manager' | 'kube-scheduler' | 'kube-proxy' | 'coredns' | 'pause' | 'etcd';

// What kubeadm of each minor version deploys. Its patch releases sometimes move these.
const TAGS: Record<number, { etcd: string; coredns: string }> = {
  30: { etcd: '3.5.12-0', coredns: 'v1.11.1' },
  31: { etcd: '3.5.15-0', coredns: 'v1.11.3' },
  32: { etcd: '3.5.16-0', coredns: 'v1.11.3' },
  33: { etcd: '3.5.21-0', coredns: 'v1.12.0' },
  34: { etcd: '3.6.5-0', coredns: 'v1.12.1' },
  35: { etcd: '3.6.6-0', coredns: 'v1.13.1' },
  36: { etcd: '3.6.8-0', coredns: 'v1.14.2' },
  37: { etcd: '3.7.0-0', coredns: 'v1.14.6' },
};

// kubeadm's etcd 3.5 is older than the step to 3.6 allows, so a new cluster starts on one that can take that step.
const etcdTagFor = (kubeadms: string): string => (etcdMinorOf(kubeadms) === 5 ? MINIMUM_VERSIONS[6]!.tag : kubeadms);

/** The minor versions that nodeboot makes control planes of, oldest first. */
export const CONTROL_PLANE_MINORS = Object.keys(TAGS).map(Number);

/** The images of a cluster, in kubeadm's order. */
export function imagesOf(cluster: Cluster): { name: ImageName; image: string }[] {
  const names: ImageName[] = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];
  if (!cluster.proxy.disabled) names.push('kube-proxy');
  if (!cluster.dns.disabled) names.push('coredns');
  names.push('pause');
  if (cluster.etcd.local) names.push('etcd');
  return names.map((name) => ({ name, image: imageOf(cluster, name) }));
}

export const etcdImageOf = (cluster: Cluster, imageTag: string): string =>
  imageOf({ ...cluster, etcd: { local: { ...cluster.etcd.local!, imageTag } } }, 'etcd');

/** kubeadm's tag of etcd, if nodeboot's default is another. */
export function kubeadmEtcdTag(cluster: Cluster): string | undefined {
  const tag = cluster.etcd.local && !cluster.etcd.local.imageTag ? TAGS[minorOf(cluster)]?.etcd : undefined;
  return tag && etcdTagFor(tag) !== tag ? tag : undefined;
}

/** Other images of etcd that a cluster may run after its upgrade to this version: the earlier one, and the minimum version. */
export function interimEtcdImages(cluster: Cluster): string[] {
  const earlier = TAGS[minorOf(cluster) - 1]?.etcd;
  const own = TAGS[minorOf(cluster)]?.etcd;
  if (!cluster.etcd.local || cluster.etcd.local.imageTag) return [];
  const tags = [etcdMinorOf(earlier) < etcdMinorOf(own) && earlier, MINIMUM_VERSIONS[etcdMinorOf(own)]?.tag];
  return tags.flatMap((tag) => (tag ? etcdImageOf(cluster, tag) : []));
}

export function imageOf(cluster: Cluster, name: ImageName): string {
  const own = name === 'etcd' ? cluster.etcd.local : name === 'coredns' ? cluster.dns : undefined;
  const isUpstreamDns = name === 'coredns' && cluster.imageRepository === DEFAULT_REPOSITORY;
  const repository = own?.imageRepository || cluster.imageRepository + (isUpstreamDns ? '/coredns' : '');
  return `${repository}/${name}:${own?.imageTag || defaultTag(cluster, name)}`;
}

function defaultTag(cluster: Cluster, name: ImageName): string {
  const tags = cluster.kubernetesVersion.startsWith('v1.') ? TAGS[minorOf(cluster)] : undefined;
  if (!tags) {
    throw new NodebootError(
      'CONFIG_INVALID',
      `nodeboot makes control planes from 1.${CONTROL_PLANE_MINORS[0]} to 1.${CONTROL_PLANE_MINORS.at(-1)}, not ${cluster.kubernetesVersion}`,
      "Choose one of those with --kubernetes-version. It defaults to the kubelet's version.",
    );
  }
  if (name === 'pause') return pauseTag(minorOf(cluster));
  if (name === 'etcd') return etcdTagFor(tags.etcd);
  // A tag cannot hold the plus sign of a build's version.
  return name === 'coredns' ? tags.coredns : cluster.kubernetesVersion.replace('+', '_');
}
