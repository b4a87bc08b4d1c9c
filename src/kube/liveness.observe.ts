// Whether a node's kubelet lives. Clocks differ from host to host, so its Lease is judged by whether it changes.
import { type Api, find } from './api.ts';
import { type Lease, type Node, leasePath, readyCondition } from './objects.ts';

export interface Silence {
  /** The Lease has been renewed since the look before. */
  isAlive: boolean;
  /** For how long it has been seen unchanged. */
  ms: number;
}

// A kubelet renews its Lease four times in this period.
export const NODE_LEASE_MS = 40_000;
// While the cluster did not answer this host, it may not have answered the node either.
const LONGEST_GAP_MS = 20_000;

/** Gives a function that looks at the Lease once. Call it at least every 15 seconds: a longer gap starts the count again. */
export function watchLease(name: string): (api: Api, signal: AbortSignal) => Promise<Silence> {
  let last: { stamp?: string; since: number; at: number } | undefined;
  return async (api, signal) => {
    const stamp = (await find<Lease>(api, leasePath(name), signal))?.spec?.renewTime;
    const at = performance.now();
    const isAlive = !!last && stamp !== undefined && stamp !== last.stamp;
    const since = last && !isAlive && at - last.at < LONGEST_GAP_MS ? last.since : at;
    last = { stamp, since, at };
    return { isAlive, ms: at - since };
  };
}

/** The controller manager has had no sign of life from the kubelet for most of a minute. */
export const isSilent = (node: Node | undefined): boolean => readyCondition(node)?.status === 'Unknown';
