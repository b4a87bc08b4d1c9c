import type { Api } from '../kube/api.ts';
import { follow } from '../kube/follow.ts';
import { type Node, NODES_PATH } from '../kube/objects.ts';
import type { Pod } from '../kube/pod-objects.ts';
import { trimNode } from './node-object.ts';
import type { HollowNode } from './node.ts';
import type { Scope } from './task.ts';

/** Starts telling a node about its Node and its pods. */
export type StartWatches = (node: HollowNode, api: Api) => void;

export const PODS_PATH = '/api/v1/pods';

/** Two watches for each node, as a kubelet has. A node's credentials allow no wider ones. */
export const ownWatches: StartWatches = (node, api) => {
  const { name, scope, observe } = node;
  const followers = [
    follow<Node>(
      api,
      { path: `${NODES_PATH}?fieldSelector=metadata.name%3D${name}` },
      { replace: ([only]) => observe(only), update: observe, remove: () => observe(undefined) },
      scope.signal,
    ),
    follow<Pod>(api, { path: `${PODS_PATH}?fieldSelector=spec.nodeName%3D${name}` }, node.pods, scope.signal),
  ];
  Promise.all(followers).catch((error) => scope.fail(error));
};

/** What has been seen for a node that has not started yet. */
interface Buffered {
  node?: Node;
  pods?: Map<string, Pod>;
}

/** Two watches for the whole fleet. */
export function sharedWatches(api: Api, names: string[], scope: Scope): StartWatches {
  const buffered = new Map(names.map((name): [string, Buffered] => [name, {}]));
  const started = new Map<string, HollowNode>();
  let podsListed = false;

  const isOurs = (name = ''): boolean => buffered.has(name) || started.has(name);
  const running = (name = ''): HollowNode | undefined => {
    const node = started.get(name);
    return node?.scope.signal.aborted ? undefined : node;
  };

  function observeNode(name: string, node: Node | undefined): void {
    const waiting = buffered.get(name);
    if (waiting) waiting.node = node && trimNode(node);
    else running(name)?.observe(node);
  }

  function observePod(pod: Pod): void {
    const waiting = buffered.get(pod.spec.nodeName ?? '');
    if (waiting) (waiting.pods ??= new Map()).set(pod.metadata.uid, pod);
    else running(pod.spec.nodeName)?.pods.update(pod);
  }

  const nodes = follow<Node>(
    api,
    { path: NODES_PATH, keep: ({ metadata }) => isOurs(metadata.name) },
    {
      replace(all) {
        const byName = new Map(all.map((node) => [node.metadata.name, node]));
        for (const name of names) observeNode(name, byName.get(name));
      },
      update: (node) => observeNode(node.metadata.name, node),
      remove: (node) => observeNode(node.metadata.name, undefined),
    },
    scope.signal,
  );

  const pods = follow<Pod>(
    api,
    { path: `${PODS_PATH}?fieldSelector=spec.nodeName!%3D`, keep: ({ spec }) => isOurs(spec.nodeName) },
    {
      replace(all) {
        podsListed = true;
        for (const waiting of buffered.values()) waiting.pods = undefined;
        const byNode = new Map([...started.keys()].map((name): [string, Pod[]] => [name, []]));
        for (const pod of all) {
          const own = byNode.get(pod.spec.nodeName ?? '');
          if (own) own.push(pod);
          else observePod(pod);
        }
        for (const [name, own] of byNode) running(name)?.pods.replace(own);
      },
      update: observePod,
      remove(pod) {
        buffered.get(pod.spec.nodeName ?? '')?.pods?.delete(pod.metadata.uid);
        running(pod.spec.nodeName)?.pods.remove(pod);
      },
    },
    scope.signal,
  );
  Promise.all([nodes, pods]).catch((error) => scope.fail(error));

  return (node) => {
    const seen = buffered.get(node.name);
    buffered.delete(node.name);
    started.set(node.name, node);
    if (seen?.node) node.observe(seen.node);
    if (podsListed) node.pods.replace([...(seen?.pods?.values() ?? [])]);
  };
}
