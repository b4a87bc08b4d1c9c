import type * as z from 'zod/mini';
import { KUBELET_FIELDS } from '../kubelet/fields.ts';
import { clusterConfiguration } from './schemas/cluster.ts';
import { initConfiguration } from './schemas/init.ts';
import { joinConfiguration } from './schemas/join.ts';
import { KUBE_PROXY_FIELDS, kubeProxyConfiguration } from './schemas/kube-proxy.ts';
import { kubeletConfiguration } from './schemas/kubelet.ts';
import { nodebootConfiguration } from './schemas/nodeboot.ts';
import { resetConfiguration } from './schemas/reset.ts';
import { upgradeConfiguration } from './schemas/upgrade.ts';

const KUBEADM = ['kubeadm.k8s.io/v1beta4', 'kubeadm.k8s.io/v1beta3', 'kubeadm.k8s.io/v1beta2'];

/** The kinds of document. Each schema reads all of its versions, and gives the form of the first. */
export const KINDS = {
  JoinConfiguration: { apiVersions: KUBEADM, schema: joinConfiguration },
  InitConfiguration: { apiVersions: KUBEADM, schema: initConfiguration },
  ClusterConfiguration: { apiVersions: KUBEADM, schema: clusterConfiguration },
  ResetConfiguration: { apiVersions: KUBEADM.slice(0, 1), schema: resetConfiguration },
  UpgradeConfiguration: { apiVersions: KUBEADM.slice(0, 1), schema: upgradeConfiguration },
  KubeletConfiguration: { apiVersions: ['kubelet.config.k8s.io/v1beta1'], schema: kubeletConfiguration },
  KubeProxyConfiguration: { apiVersions: ['kubeproxy.config.k8s.io/v1alpha1'], schema: kubeProxyConfiguration },
  NodebootConfiguration: { apiVersions: ['nodeboot/v1'], schema: nodebootConfiguration },
};

export type Kind = keyof typeof KINDS;

/** The kinds that belong to another program, with their known fields. A newer version of it may have more. */
export const OPEN_KINDS: Partial<Record<Kind, string[]>> = {
  KubeletConfiguration: [...KUBELET_FIELDS.keys()],
  KubeProxyConfiguration: KUBE_PROXY_FIELDS,
};

/** Whether a field goes to that program with no schema to say what its types are. */
export const isPassedOn = (kind: Kind, field: string): boolean =>
  kind === 'KubeProxyConfiguration' ||
  (kind === 'KubeletConfiguration' && (KUBELET_FIELDS.get(field) ?? 'other') === 'other');

/** One checked document of each kind that was given, without `apiVersion` and `kind`. */
export type Documents = { [K in Kind]?: z.output<(typeof KINDS)[K]['schema']> };

export type DaemonSettings = NonNullable<NonNullable<Documents['NodebootConfiguration']>['daemon']>;
