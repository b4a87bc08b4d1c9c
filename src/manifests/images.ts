import { pauseTag } from '../kubelet/version-table.ts';
import { NodebootError } from '../support/errors.ts';
import { type Cluster, DEFAULT_REPOSITORY, minorOf } from './cluster.ts';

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
  // A tag cannot hold the plus sign of a build's version.
  return name in tags ? tags[name as keyof typeof tags] : cluster.kubernetesVersion.replace('+', '_');
}
