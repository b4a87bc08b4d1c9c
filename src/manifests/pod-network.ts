// What a cluster holds of nodeboot's own pod network.
import { NodebootError } from '../support/errors.ts';
import type { ApiObject } from '../support/object.ts';
import { type Cluster, argOf } from './cluster.ts';
import { NODES, clusterBinding, clusterRole } from './rbac.render.ts';

export const POD_NETWORKS = ['none', 'builtin', 'builtin-vxlan'] as const;
export type PodNetwork = (typeof POD_NETWORKS)[number];

/** The key beside the ClusterConfiguration, in its ConfigMap, that names the network. */
export const NETWORK_KEY = 'NodebootPodNetwork';

const DEFAULT_POD_SUBNET = '10.244.0.0/16';

export const isBuiltin = (name: string | undefined): name is Exclude<PodNetwork, 'none'> =>
  name === 'builtin' || name === 'builtin-vxlan';

/** The built-in network routes the ranges that the controller manager gives to the Nodes, so the cluster needs a subnet. */
export function withPodSubnet(cluster: Cluster, podNetwork: string | undefined): Cluster {
  if (!isBuiltin(podNetwork)) return cluster;
  const refuse = (message: string, hint: string): Error => new NodebootError('CONFIG_INVALID', message, hint);
  if (argOf(cluster.controllerManager, 'allocate-node-cidrs') === 'false')
    throw refuse('The built-in network needs allocate-node-cidrs, which is false', 'Take that argument out.');
  const { podSubnet, serviceSubnet } = cluster.networking;
  if (!podSubnet && serviceSubnet.includes(':'))
    throw refuse('The built-in network has no default pod subnet for IPv6', 'Give one with --pod-network-cidr.');
  return { ...cluster, networking: { ...cluster.networking, podSubnet: podSubnet || DEFAULT_POD_SUBNET } };
}

const ROLE = 'nodeboot:pod-network';

/** A kubelet's credentials read only its own Node, unless a role lets them read more. */
export const podNetworkRules = (): ApiObject[] => [
  clusterRole(ROLE, [
    { apiGroups: [''], resources: ['nodes'], verbs: ['list', 'watch'] },
    { apiGroups: ['networking.k8s.io'], resources: ['networkpolicies'], verbs: ['list'] },
  ]),
  clusterBinding(ROLE, ROLE, NODES),
];
