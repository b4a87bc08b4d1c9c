// What a rollout would do to each node.
import { isDeepStrictEqual } from 'node:util';
import type { Copy } from '../../addons/copies.ts';
import type { SealedSet } from '../../cluster/file-sets.ts';
import type { Config } from '../../config/config.ts';
import type { Change, Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import type { Api } from '../../kube/api.ts';
import { type Node, isControlPlane } from '../../kube/objects.ts';
import { componentsUsing } from '../../manifests/carried-files.ts';
import type { Cluster } from '../../manifests/cluster.ts';
import { readComponents } from '../../upgrade/cluster.observe.ts';
import { clusterAfter } from '../../upgrade/settings-change.ts';
import type { Running } from '../../upgrade/skew.ts';
import { inOrder, listNodes, nameOf } from '../nodes.observe.ts';
import { type RolloutNode, isDue, progressReader } from '../progress.ts';
import { type Rollout, changeOf } from '../record.ts';
import { takesStep } from '../rotation/nodes.ts';
import type { Settings } from '../stored-settings.ts';
import { isForControlPlanes, restartedWith } from '../task.ts';
import { planClients } from './balancer.observe.ts';

/** A run while it plans. */
export interface Planner extends Run {
  api: Api;
  config: Config;
  /** The cluster is this host's own. */
  isLocal: boolean;
  kubeconfig?: string;
}

/** What a plan is made from. */
export interface ClusterState {
  /** Every Node of the cluster. */
  all: Node[];
  stored: Settings;
  /** What the record holds now. This is the plan's own rollout if that is to be resumed. */
  previous?: Rollout;
}

export interface Plan extends ClusterState {
  rollout: Rollout;
  /** The selected nodes, in the order of their updates. */
  selected: { node: Node; progress: RolloutNode }[];
  apiServers: Running[];
  /** The control planes, selected or not, whose API servers have yet to take the rollout's version. */
  notUpgraded: string[];
  /** The objects that have yet to follow the cluster to the local balancer, or away from it. */
  clients: Resource[];
  /** The rollout's files, if the cluster has yet to get them. */
  newSet?: SealedSet;
  /** All add-ons that the cluster is to have, and what that changes of its objects. */
  addons?: { copies: Copy[]; changes: Change[] };
}

export async function planRollout(run: Run, api: Api, rollout: Rollout, cluster: ClusterState): Promise<Plan> {
  const { all, stored } = cluster;
  const change = changeOf(rollout);
  const nodes = await selectNodes(api, rollout, all, run.signal);
  const apiServers = (await readComponents(api, run.signal))['kube-apiserver'];
  const upgraded = apiServers.filter(({ version }) => version === change.kubernetesVersion).map(({ name }) => name);
  const controlPlanes = change.kubernetesVersion ? all.filter(isControlPlane).map(nameOf) : [];

  const progressOf = progressReader(rollout, stored);
  const next = clusterAfter(change, stored.cluster);
  const paths = change.files?.given?.length
    ? change.files.given
    : [...(change.files?.paths ?? []), ...(stored.files?.paths ?? [])];
  const restartsOf: Partial<Record<RolloutNode['changes'][number], string[]>> = {
    'control plane': componentsOf(stored.cluster, next),
    files: paths.flatMap((path) => componentsUsing(next, path)),
    containerd: ['containerd'],
    restart: restartedWith(rollout.task?.restart ?? ''),
    reboot: ['the host'],
    'reboot if required': ['the host'],
  };
  const selected = nodes.map((node) => {
    const progress = progressOf(node);
    const restarts = progress.changes.flatMap((name) => restartsOf[name] ?? 'kubelet');
    return { node, progress: isDue(progress) ? { ...progress, restarts: [...new Set(restarts)] } : progress };
  });
  const notUpgraded = controlPlanes.filter((name) => !upgraded.includes(name));
  const clients = rollout.task || change.kubeletVersion ? [] : await planClients(run, api, next);
  return { ...cluster, rollout, selected, apiServers, notUpgraded, clients };
}

/** The nodes that a rollout is for, in the order of their updates. */
export async function selectNodes(
  api: Api,
  { selector, task }: Rollout,
  all: Node[],
  signal: AbortSignal,
): Promise<Node[]> {
  if (task?.addons) return [];
  if (task?.rotate) return inOrder(all.filter((node) => takesStep(node, task.rotate!)));
  const nodes = selector ? await listNodes(api, selector, signal) : all;
  return inOrder(isForControlPlanes(task) ? nodes.filter(isControlPlane) : nodes);
}

function componentsOf(from: Cluster, to: Cluster): string[] {
  const differs = (...fields: (keyof Cluster)[]): boolean =>
    ['kubernetesVersion' as const, ...fields].some((field) => !isDeepStrictEqual(from[field], to[field]));
  // Only the control plane itself knows in which settings it is behind the stored ones.
  if (isDeepStrictEqual(from, to)) return ['the components that differ'];
  const restarts = {
    etcd: to.etcd.local && differs('etcd'),
    'kube-apiserver': differs('apiServer', 'controlPlaneEndpoint') || (to.etcd.external && differs('etcd')),
    'kube-controller-manager': differs('controllerManager', 'clusterName'),
    'kube-scheduler': differs('scheduler'),
  };
  return Object.entries(restarts).flatMap(([name, does]) => (does ? name : []));
}

/** As for a Deployment, a share is rounded down. */
export function limitOf({ rollout, selected }: Plan): number {
  const { maxUnavailable } = rollout.pace;
  const number = Number.parseInt(maxUnavailable);
  const workers = selected.filter(({ node }) => !isControlPlane(node));
  return maxUnavailable.endsWith('%') ? Math.max(1, Math.floor((workers.length * number) / 100)) : number;
}
