// What makes a kubelet a member of the cluster that it joins, on the host and on its Node.
import { serversInConfig } from '../config/discovery-spec.ts';
import { nodeRolesOf } from '../config/group-spec.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { configInUse } from '../config/stored.ts';
import { BALANCER, HEARTBEAT, KUBELET_SERVICE, NODE_CERTIFICATE } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import { type Taint, formatTaint } from '../kubelet/taints.ts';
import { minorOf } from '../kubelet/version.ts';
import { pinsOf } from '../pki/inspect.ts';
import { kubeletKubeconfig } from '../pki/kubeconfig.ts';
import { fileResource, inPhase, resource } from '../registry/kinds.ts';
import { BALANCER_SERVER, hasLocalBalancer } from '../support/balancer-address.ts';
import { digString } from '../support/data.ts';
import { KUBELET_KUBECONFIG } from '../support/paths.ts';
import type { ClusterConnection, NodeRequest, ObservedNode } from './inputs.ts';
import type { Membership } from './node.render.ts';

export type NodeLookup = Pick<ClusterConnection, 'node' | 'unreachable'>;

/** `server` is the API server for a new kubelet.conf, if that is not the cluster's shared address. */
export function membershipOf(node: ObservedNode, connection: ClusterConnection, server?: string): Membership {
  const { bootstrap: access, caFile } = connection;
  const through = hasLocalBalancer(node.kubelet.settings.clusterConfig) ? BALANCER_SERVER : access && server;
  const cluster = through ? { server: through, ca: connection.cluster.ca } : connection.cluster;
  const isLost = !access && node.existing.identity?.needsKubeconfig;
  const kubeconfig = isLost ? [{ path: KUBELET_KUBECONFIG, content: kubeletKubeconfig(cluster), secret: true }] : [];
  return {
    cluster: { server: cluster.server, caPins: pinsOf(cluster.ca) },
    seeds: [connection.cluster.server, ...serversInConfig(node.config)],
    files: [
      ...[caFile, ...kubeconfig].map((file) => fileResource(file)),
      ...(access || isLost ? [] : kubeletMove(node, cluster.server)),
    ],
    certificate:
      access && resource('node-certificate', NODE_CERTIFICATE, { request: { access, name: node.name }, cluster }),
    // A kubelet registers its Node only as it starts.
    reason: connection.node || connection.unreachable || access ? undefined : 'the cluster has no Node for it',
    pendingTaints: pendingTaints(node, connection),
  };
}

export const KUBELET_MOVE = 'kubelet.conf/server';

/** Points the kubeconfig of a kubelet that has joined at this server. */
export function kubeletMove({ existing }: ObservedNode, to: string): Resource[] {
  const from = existing.identity?.access.server ?? to;
  const fields = { path: KUBELET_KUBECONFIG, from, to, needs: [KUBELET_KUBECONFIG, BALANCER] };
  return from === to ? [] : [resource('kubeconfig-server', KUBELET_MOVE, fields)];
}

export const heartbeatOf = ({ name }: ObservedNode, { node: before }: NodeLookup): Resource =>
  resource('heartbeat', HEARTBEAT, { phase: 'kubelet-start', needs: [KUBELET_SERVICE], name, before });

/** The taints that a worker's last join asked for. */
export const earlierTaints = ({ existing: { state, identity } }: NodeRequest): Taint[] =>
  (state?.cluster && identity && nodeSpecOf(configInUse(state)).taints) || [];

/** The wanted taints that a worker's Node has never had. A taint that was taken off, as by a network plugin, stays off. */
export function pendingTaints(request: NodeRequest, { node, unreachable }: NodeLookup): string[] {
  if (request.role !== 'worker' || !(node || unreachable)) return [];
  const texts = (taints: Taint[] = []): string[] => taints.map(formatTaint);
  const had = texts(earlierTaints(request)).filter((taint) => !request.existing.state?.pendingTaints?.includes(taint));
  return texts(request.spec.taints).filter((taint) => ![...had, ...texts(node?.spec?.taints)].includes(taint));
}

/** The labels and annotations of a Node. With `seen`, the node patches its own Node; without, an administrator does. */
export function nodeObject(node: ObservedNode, seen?: NodeLookup): Resource {
  const { name, kubeconfig, spec } = node;
  const { facts, settings } = node.kubelet;
  const versions = [facts.kubeletVersion.value, digString(settings.clusterConfig, 'kubernetesVersion') ?? ''];
  // Before 1.34, 'kubeadm upgrade' looks for the runtime's socket on the Node.
  const socket = versions.some((version) => minorOf(version) < 34) ? facts.criSocket.value : undefined;
  const asNode = seen && { seen: seen.node, pendingTaints: pendingTaints(node, seen) };
  return resource('node', 'node', {
    phase: 'kubelet-start',
    name,
    kubeconfig,
    asNode,
    labels: spec.labels,
    roles: nodeRolesOf(node.config),
    socket,
  });
}

/** What a node waits for once its changes are kept. A control plane, without `seen`, asks as an administrator. */
export function nodeWaits({ config, name }: ObservedNode, seen?: NodeLookup): Resource[] {
  const wait = { name, asNode: seen && { seen: seen.node } };
  const ready = resource('node-ready', 'node/ready', { ...wait, phase: seen && 'kubelet-start', needs: ['node'] });
  // The certificate came with kubelet-start, so by itself this phase waits for the Node.
  const registered = resource('node-ready', 'node/registered', { ...wait, onRequest: true, isRegistered: true });
  const roles = nodeRolesOf(config);
  const labelled = roles.length > 0 && resource('node-roles', 'node/roles', { name, roles, needs: ['node'] });
  return [
    ...inPhase('kubelet-start', [labelled]),
    ...inPhase('kubelet-wait-bootstrap', [registered]),
    ...(runSpecOf(config).wait === 'ready' ? [ready] : []),
  ];
}
