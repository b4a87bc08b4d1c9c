// What a rollout would do to each node.
import { isDeepStrictEqual } from 'node:util';
import type { Api } from '../../kube/api.ts';
import type { Node } from '../../kube/objects.ts';
import type { Cluster } from '../../manifests/cluster.ts';
import type { Running } from '../../upgrade/skew.ts';
import { readComponents } from '../../upgrade/cluster.observe.ts';
import { clusterAfter } from '../../upgrade/settings-change.ts';
import { type Rollout, changeOf } from '../record.ts';
import type { Run } from '../../engine/run.ts';
import { inOrder, isControlPlane, listNodes, nameOf } from '../nodes.observe.ts';
import type { Settings } from '../stored-settings.ts';
import { type RolloutNode, isDue, judgeOf } from '../progress.ts';

export interface Plan {
  rollout: Rollout;
  stored: Settings;
  /** Every Node of the cluster. */
  all: Node[];
  /** Those that are selected, in the order of their turns. */
  selected: { node: Node; standing: RolloutNode }[];
  apiServers: Running[];
  /** The control planes, selected or not, whose API servers have yet to take the rollout's version. */
  older: string[];
}

export async function planRollout(run: Run, api: Api, rollout: Rollout, stored: Settings, all: Node[]): Promise<Plan> {
  const { selector } = rollout;
  const change = changeOf(rollout);
  const nodes = inOrder(selector ? await listNodes(api, selector, run.signal) : all);
  const apiServers = (await readComponents(api, run.signal))['kube-apiserver'];
  const upgraded = apiServers.filter(({ version }) => version === change.kubernetesVersion).map(({ name }) => name);
  const controlPlanes = change.kubernetesVersion ? all.filter(isControlPlane).map(nameOf) : [];

  const judge = judgeOf(rollout, stored);
  const components = componentsOf(stored.cluster, clusterAfter(change, stored.cluster));
  const selected = nodes.map((node) => {
    const standing = judge(node);
    const restarts = standing.changes.flatMap((name) => (name === 'control plane' ? components : 'kubelet'));
    return { node, standing: isDue(standing) ? { ...standing, restarts: [...new Set(restarts)] } : standing };
  });
  return {
    rollout,
    stored,
    all,
    selected,
    apiServers,
    older: controlPlanes.filter((name) => !upgraded.includes(name)),
  };
}

function componentsOf(from: Cluster, to: Cluster): string[] {
  const differs = (...fields: (keyof Cluster)[]): boolean =>
    ['kubernetesVersion' as const, ...fields].some((field) => !isDeepStrictEqual(from[field], to[field]));
  // A control plane that is behind the stored settings is so in what only it knows.
  if (isDeepStrictEqual(from, to)) return ['the components that differ'];
  const restarts = {
    etcd: to.etcd.local && differs('etcd'),
    'kube-apiserver': differs('apiServer') || (to.etcd.external && differs('etcd')),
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
