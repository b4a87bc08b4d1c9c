// What a cluster runs, as an administrator sees it.
import { listSystemPods } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { type Api, find, list } from '../kube/api.ts';
import { NODES_PATH, type Node, objectPath } from '../kube/objects.ts';
import { tagOfMirrorPod } from '../manifests/read-pod.ts';
import { COMPONENTS, type Component } from '../manifests/static-pod.render.ts';
import { type ApiObject, systemObject } from '../support/object.ts';
import { retry } from '../support/waiting.ts';
import type { LiveAddons } from './addons.render.ts';
import type { Neighbours, Running } from './skew.ts';

export interface LiveCluster {
  nodes: Node[];
  /** By the names of their nodes, as their mirror pods have it. */
  components: Record<Component, Running[]>;
  addons: LiveAddons;
}

export function readLiveCluster(run: Run, api: Api): Promise<LiveCluster> {
  const { signal } = run;
  const get = (apiVersion: string, kind: string, name: string): Promise<ApiObject | undefined> =>
    find(api, objectPath(systemObject(apiVersion, kind, name)), signal);
  return retry(run, async () => {
    const nodes = await list<Node>(api, NODES_PATH, signal);
    const components = await readComponents(api, signal);
    const addons = {
      corefile: await get('v1', 'ConfigMap', 'coredns'),
      coredns: await get('apps/v1', 'Deployment', 'coredns'),
      proxy: await get('apps/v1', 'DaemonSet', 'kube-proxy'),
    };
    return { nodes, components, addons };
  });
}

export async function readComponents(api: Api, signal: AbortSignal): Promise<LiveCluster['components']> {
  const pods = await listSystemPods(api, 'tier=control-plane', signal);
  const running = (component: Component): Running[] =>
    pods.flatMap((pod) => {
      const version = tagOfMirrorPod(pod, component)?.replace('_', '+');
      return version ? [{ name: pod.spec?.nodeName ?? '', version }] : [];
    });
  return Object.fromEntries(COMPONENTS.map((name) => [name, running(name)])) as LiveCluster['components'];
}

export const kubeletsOf = ({ nodes }: LiveCluster): Running[] =>
  nodes.map(({ metadata, status }) => ({ name: metadata.name, version: status?.nodeInfo?.kubeletVersion ?? '' }));

export const otherApiServers = ({ components }: LiveCluster, nodeName: string): Running[] =>
  components['kube-apiserver'].filter(({ name }) => name !== nodeName);

/** The other API servers, and every kubelet. This node's is the one that is installed, since a run may restart it. */
export const neighboursOf = (live: LiveCluster, own: Running): Neighbours => ({
  apiServers: otherApiServers(live, own.name),
  kubelets: [own, ...kubeletsOf(live).filter(({ name }) => name !== own.name)],
});
