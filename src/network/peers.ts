// Which Node has which range. A node writes its own Node, so nothing in one is taken on trust.
import type { Node } from '../kube/objects.ts';
import { inCidr, isAddress, isCidr, isLoopback, networkOf, normalAddress, prefixOf } from '../support/address.ts';

export interface Peer {
  name: string;
  /** Sorts the Nodes from the oldest. */
  age: string;
  ranges: string[];
  addresses: string[];
}

export const peerOf = ({ metadata, spec, status }: Node): Peer => ({
  name: metadata.name,
  age: `${metadata.creationTimestamp} ${metadata.name}`,
  ranges: (spec?.podCIDRs ?? []).filter(isCidr).map((range) => networkOf(range)),
  addresses: (status?.addresses ?? []).flatMap(({ type, address }) =>
    type === 'InternalIP' && isAddress(address) && !address.includes('%') ? normalAddress(address) : [],
  ),
});

export interface Peers {
  all: ReadonlyMap<string, Peer>;
  /** Gives the names of the Nodes whose routes may change by this. Its cost does not grow with the cluster. */
  set(name: string, peer: Peer | undefined): string[];
  /** Why a Node gets no route, if it gets none. */
  findRefusal(peer: Peer): string | undefined;
}

export function createPeers(subnets: string[]): Peers {
  const all = new Map<string, Peer>();
  const holders = new Map<string, Set<Peer>>();
  const prefixes = new Set<number>();
  const holdersOf = (range: string): Peer[] => [...(holders.get(range) ?? [])];
  const isForPods = (address: string): boolean => subnets.some((subnet) => inCidr(address, subnet));
  return {
    all,
    set(name, peer) {
      const before = all.get(name);
      if (JSON.stringify(before) === JSON.stringify(peer)) return [];
      for (const range of before?.ranges ?? []) holders.get(range)?.delete(before!);
      for (const range of peer?.ranges ?? []) {
        holders.set(range, (holders.get(range) ?? new Set<Peer>()).add(peer!));
        prefixes.add(prefixOf(range));
      }
      if (peer) all.set(name, peer);
      else all.delete(name);
      const ranges = [...(before?.ranges ?? []), ...(peer?.ranges ?? [])];
      return [name, ...ranges.flatMap(holdersOf).map((other) => other.name)];
    },
    findRefusal({ age, ranges, addresses }) {
      const wrong = addresses.find((address) => isLoopback(address) || isForPods(address));
      if (wrong) return `${wrong} cannot be a node's address`;
      for (const range of ranges) {
        const isInside = (subnet: string): boolean =>
          prefixOf(subnet) < prefixOf(range) && inCidr(range.split('/')[0]!, subnet);
        if (!subnets.some(isInside)) return `${range} is not a part of the pod subnet`;
        const around = [...prefixes].flatMap((prefix) => (prefix > prefixOf(range) ? [] : networkOf(range, prefix)));
        const older = around.flatMap(holdersOf).find((other) => other.age < age);
        if (older) return `${range} belongs to the older Node ${older.name}`;
      }
      return undefined;
    },
  };
}
