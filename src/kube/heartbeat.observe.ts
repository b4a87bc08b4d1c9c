import { RetryableError } from '../support/errors.ts';
import { type Waiting, pauseAfter, retry, sleep, withAbort } from '../support/waiting.ts';
import { type Api, find, hasStatus } from './api.ts';
import { type Lease, NODES_PATH, type Node, isReady, leasePath, readyCondition, watchPath } from './objects.ts';

/** Follows a Node until `done` accepts it. The credentials must be the node's own or an administrator's. */
export function awaitNode(api: Api, name: string, waiting: Waiting, done: (node: Node) => boolean): Promise<Node> {
  return retry(waiting, async () => {
    for (;;) {
      try {
        for await (const { type, object } of api.watch<Node>(watchPath(NODES_PATH, name), waiting.signal)) {
          if (type !== 'DELETED' && done(object)) return object;
        }
      } catch (error) {
        if (!hasStatus(error, 410)) throw error;
      }
      await sleep(200, waiting.signal);
    }
  });
}

/** A kubelet whose process began at `startedAt`, and its Node as it was before that. */
export interface NewKubelet {
  nodeName: string;
  startedAt: number;
  nodeBefore: Node | undefined;
  /** Another kubelet may have run, and reported, until a moment before this one began. */
  isSuccessor?: boolean;
}

// A kubelet may register and renew its lease before it sets up its cgroups, which is where it most often exits.
const SETTLE_MS = 1000;

/**
 * Waits for a sign of life from this very kubelet, since a Node stays Ready for most of a minute after its kubelet is
 * gone. Lease and status carry the kubelet's own clock, which is this host's. Gives the Node as last seen.
 */
export function awaitHeartbeat(api: Api, kubelet: NewKubelet, waiting: Waiting): Promise<Node | undefined> {
  return withAbort(waiting.signal, (signal) => {
    let first: Node | undefined;
    let latest: Node | undefined;
    let statusIsNew = false;
    const ready = awaitNode(api, kubelet.nodeName, { ...waiting, signal }, (node) => {
      statusIsNew = isStatusOf(kubelet, node, (first ??= node));
      latest = node;
      return statusIsNew && isReady(node);
    });
    const settled = async (): Promise<Node | undefined> => {
      do await sleep(250, signal);
      while (!statusIsNew && !(await leaseIsNew(api, kubelet, signal)));
      await sleep(SETTLE_MS, signal);
      return latest;
    };
    return Promise.race([ready, settled().catch(() => ready)]);
  });
}

const stampOf = (node: Node | undefined): number => Date.parse(readyCondition(node)?.lastHeartbeatTime ?? '');

/** `first` is the Node as it was first seen after this kubelet began. */
function isStatusOf({ startedAt, nodeBefore, isSuccessor }: NewKubelet, node: Node, first: Node): boolean {
  const stamp = stampOf(node);
  if (stamp === stampOf(nodeBefore)) return false;
  // Stamps are in whole seconds, so one from the second of the start may be a predecessor's, unless it has come since.
  const hasComeSince = stamp !== stampOf(first) || (isReady(node) && !isReady(first));
  return stamp >= startedAt || (stamp > startedAt - 1000 && (!isSuccessor || hasComeSince));
}

async function leaseIsNew(api: Api, { nodeName, startedAt }: NewKubelet, signal: AbortSignal): Promise<boolean> {
  const lease = await find<Lease>(api, leasePath(nodeName), signal).catch(async (error: unknown) => {
    // The watch of the Node reports on the connection.
    if (!(error instanceof RetryableError)) throw error;
    await pauseAfter(error, 0, signal);
  });
  const renewed = Date.parse(lease?.spec?.renewTime ?? '');
  return renewed > startedAt && renewed <= Date.now();
}
