// The cluster's Nodes, as far as a rollout reads them.
import { type Api, hasStatus } from '../kube/api.ts';
import { type Follower, follow, isOlder, listAll } from '../kube/follow.ts';
import { HOLLOW, NODES_PATH, type Node, isReady, readyCondition, isControlPlane } from '../kube/objects.ts';
import { NodebootError } from '../support/errors.ts';
import { TimedOut, untilAborted, withDeadline } from '../support/waiting.ts';
import { rolloutAnnotations } from './node-labels.ts';

export const nameOf = (node: Node): string => node.metadata.name;

export const isRealNode = (node: Node): boolean => node.metadata.labels?.[HOLLOW] === undefined;

const BY_NAME = new Intl.Collator('en', { numeric: true });

/** Control planes first. The first worker is the canary, so it is one that has a real kubelet and is Ready. */
export function inOrder(nodes: Node[]): Node[] {
  const rank = (node: Node): number => (isControlPlane(node) ? 0 : (isRealNode(node) ? 1 : 3) + Number(!isReady(node)));
  return nodes.toSorted((a, b) => rank(a) - rank(b) || BY_NAME.compare(nameOf(a), nameOf(b)));
}

function trim(node: Node): Node {
  const { metadata, spec, status } = node;
  const { name, resourceVersion, labels } = metadata;
  const ready = readyCondition(node);
  return {
    metadata: { name, resourceVersion, labels, annotations: rolloutAnnotations(node) },
    spec: { unschedulable: spec?.unschedulable },
    status: {
      capacity: status?.capacity,
      conditions: ready && [{ type: ready.type, status: ready.status }],
      nodeInfo: { kubeletVersion: status?.nodeInfo?.kubeletVersion, bootID: status?.nodeInfo?.bootID },
    },
  };
}

/** The API server evaluates the selector. */
export async function listNodes(api: Api, selector: string | undefined, signal: AbortSignal): Promise<Node[]> {
  const nodes: Node[] = [];
  const path = selector ? `${NODES_PATH}?labelSelector=${encodeURIComponent(selector)}` : NODES_PATH;
  await listAll<Node>(api, path, (node) => (nodes.push(trim(node)), false), signal).catch((error: unknown) => {
    if (!hasStatus(error, 400)) throw error;
    throw new NodebootError('USAGE', `The selector is refused. ${error.message}`, 'Write it as for kubectl get -l.');
  });
  return nodes;
}

/** No node and no bootstrap token may list all Nodes, so they are turned away here before they are shown anything. */
export const listAsAdministrator = (api: Api, signal: AbortSignal): Promise<Node[]> =>
  listNodes(api, undefined, signal).catch(explainRefusal);

export function explainRefusal(error: unknown): never {
  if (!hasStatus(error, 401, 403)) throw error;
  throw new NodebootError('API_REFUSED', error.message, 'This takes the credentials of a cluster administrator.');
}

export interface NodeCache {
  get(name: string): Node | undefined;
  all(): Node[];
  /** Takes a Node from a reply, which may be ahead of the watch. Undefined for one that is gone. */
  set(name: string, node: Node | undefined): void;
  /** Says whether the Node met the condition in time. */
  until(name: string, isMet: (node: Node | undefined) => boolean, ms: number, signal: AbortSignal): Promise<boolean>;
}

/** Follows all Nodes with one watch until the signal aborts, beginning with those that were just `listed`. */
export function cacheNodes(api: Api, listed: Node[], signal: AbortSignal, fail: (error: unknown) => void): NodeCache {
  const nodes = new Map(listed.map((node) => [nameOf(node), node]));
  const waiters = new Map<string, () => void>();
  const set: NodeCache['set'] = (name, node) => {
    if (!node) nodes.delete(name);
    else if (!isOlder(node, nodes.get(name))) nodes.set(name, trim(node));
    waiters.get(name)?.();
  };
  const follower = followByName(() => nodes.keys(), set);
  follow(api, { path: NODES_PATH, keep: () => true }, follower, signal).catch(fail);

  return {
    get: (name) => nodes.get(name),
    all: () => [...nodes.values()],
    set,
    until(name, isMet, ms, outer) {
      const met = new Promise<boolean>((resolve) => {
        const check = (): void => void (isMet(nodes.get(name)) && resolve(true));
        waiters.set(name, check);
        check();
      });
      return withDeadline(outer, ms, (within) => untilAborted(met, within))
        .catch((error: Error) => (error instanceof TimedOut ? false : Promise.reject(error)))
        .finally(() => waiters.delete(name));
    },
  };
}

/** Calls `set` with each Node that changes, and with undefined for each of the `known` names that is gone. */
export function followByName(known: () => Iterable<string>, set: NodeCache['set']): Follower<Node> {
  return {
    replace(nodes) {
      const byName = new Map(nodes.map((node) => [nameOf(node), node]));
      for (const name of new Set([...known(), ...byName.keys()])) set(name, byName.get(name));
    },
    update: (node) => set(nameOf(node), node),
    remove: (node) => set(nameOf(node), undefined),
  };
}
