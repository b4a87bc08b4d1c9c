import type { Api } from '../cluster/api.ts';
import { follow } from '../cluster/follow.ts';
import { NODES_PATH } from '../cluster/objects.ts';
import type { Life } from './chore.ts';
import type { HollowNode } from './node.ts';
import { essenceOf } from './node-object.ts';
import type { NodeObject, Pod } from './objects.ts';

/** Starts telling a node about its Node and its pods. */
export type Feed = (node: HollowNode, api: Api) => void;

export const PODS_PATH = '/api/v1/pods';

/** Two watches for each node, as a kubelet has. A node's credentials allow no wider ones. */
export const ownWatches: Feed = (node, api) => {
  const { name, life } = node;
  const followers = [
    follow<NodeObject>(
      api,
      { path: `${NODES_PATH}?fieldSelector=metadata.name%3D${name}` },
      { replace: ([only]) => node.see(only), update: (seen) => node.see(seen), remove: () => node.see(undefined) },
      life.signal,
    ),
    follow<Pod>(api, { path: `${PODS_PATH}?fieldSelector=spec.nodeName%3D${name}` }, node.pods, life.signal),
  ];
  Promise.all(followers).catch((error) => life.fail(error));
};

/** What has been seen for a node that has not started yet. */
interface Held {
  node?: NodeObject;
  pods?: Map<string, Pod>;
}

/** Two watches for the whole fleet. */
export function sharedWatches(api: Api, names: string[], life: Life): Feed {
  const held = new Map(names.map((name): [string, Held] => [name, {}]));
  const started = new Map<string, HollowNode>();
  let podsListed = false;

  const isOurs = (name = ''): boolean => held.has(name) || started.has(name);
  const running = (name = ''): HollowNode | undefined => {
    const node = started.get(name);
    return node?.life.signal.aborted ? undefined : node;
  };

  function seeNode(name: string, node: NodeObject | undefined): void {
    const waiting = held.get(name);
    if (waiting) waiting.node = node && essenceOf(node);
    else running(name)?.see(node);
  }

  function seePod(pod: Pod): void {
    const waiting = held.get(pod.spec.nodeName ?? '');
    if (waiting) (waiting.pods ??= new Map()).set(pod.metadata.uid, pod);
    else running(pod.spec.nodeName)?.pods.update(pod);
  }

  const nodes = follow<NodeObject>(
    api,
    { path: NODES_PATH, keep: ({ metadata }) => isOurs(metadata.name) },
    {
      replace(all) {
        const byName = new Map(all.map((node) => [node.metadata.name, node]));
        for (const name of names) seeNode(name, byName.get(name));
      },
      update: (node) => seeNode(node.metadata.name, node),
      remove: (node) => seeNode(node.metadata.name, undefined),
    },
    life.signal,
  );

  const pods = follow<Pod>(
    api,
    { path: `${PODS_PATH}?fieldSelector=spec.nodeName!%3D`, keep: ({ spec }) => isOurs(spec.nodeName) },
    {
      replace(all) {
        podsListed = true;
        for (const waiting of held.values()) waiting.pods = undefined;
        const byNode = new Map([...started.keys()].map((name): [string, Pod[]] => [name, []]));
        for (const pod of all) {
          const own = byNode.get(pod.spec.nodeName ?? '');
          if (own) own.push(pod);
          else seePod(pod);
        }
        for (const [name, own] of byNode) running(name)?.pods.replace(own);
      },
      update: seePod,
      remove(pod) {
        held.get(pod.spec.nodeName ?? '')?.pods?.delete(pod.metadata.uid);
        running(pod.spec.nodeName)?.pods.remove(pod);
      },
    },
    life.signal,
  );
  Promise.all([nodes, pods]).catch((error) => life.fail(error));

  return (node) => {
    const seen = held.get(node.name);
    held.delete(node.name);
    started.set(node.name, node);
    if (seen?.node) node.see(seen.node);
    if (podsListed) node.pods.replace([...(seen?.pods?.values() ?? [])]);
  };
}
