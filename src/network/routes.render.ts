// What the kernel needs in order to reach another node's pods.
import { familyOf, inCidr } from '../support/address.ts';
import { checksumOf } from '../support/checksum.ts';
import type { Peer } from './peers.ts';

export const TUNNEL = 'nodeboot.1';
/** Marks nodeboot's routes. No routing daemon has this number in iproute2's list. */
export const PROTOCOL = '210';

/** How this node reaches the others. */
export interface Underlay {
  address: string;
  link: string;
  mtu: number;
  /** Those of that link, if it may carry pods' packets as they are. */
  subnets: string[];
}

/** A route, neighbour or forwarding entry, in the words of `ip` and `bridge`: what names it, and what it says. */
export type Entry = [key: string, value: string];

export const route = (range: string, via: string, link: string): Entry => [
  `route ${range} proto ${PROTOCOL}`,
  `via ${via} dev ${link}${link === TUNNEL ? ' onlink' : ''}`,
];
/** A packet for a pod that no node has must not leave by the default route. */
export const unreachable = (subnet: string): Entry => [`route unreachable ${subnet} proto ${PROTOCOL}`, ''];
export const neighbour = (address: string, mac: string): Entry => [
  `neigh ${address} dev ${TUNNEL}`,
  `lladdr ${mac} nud permanent`,
];
export const forwarding = (mac: string, address: string): Entry => [`fdb ${mac} dev ${TUNNEL} self`, `dst ${address}`];

export const usesTunnel = ([key]: Entry): boolean => key.startsWith('fdb ');

/** A node's end of the tunnel has the first address of each of its ranges, which no pod gets. */
const tunnelAddress = (range: string): string => range.split('/')[0]!;

/** It follows from the node's range, so no node has to publish it, and it outlasts a reboot. */
const tunnelMac = ({ ranges }: Peer): string => `02${checksumOf(ranges[0]!).slice(0, 10).replaceAll(/../g, ':$&')}`;

/** VXLAN's headers take 50 bytes over IPv4, and 70 over IPv6. A node of another subnet may join at any time. */
export const podMtu = ({ address, mtu }: Underlay): number => mtu - (familyOf(address) === 4 ? 50 : 70);

/** In the order in which they must be made. Undefined if the Node has no address that this one could send to. */
export function entriesFor(peer: Peer, { address: own, link, subnets }: Underlay): Entry[] | undefined {
  const addressLike = (other: string): string | undefined =>
    peer.addresses.find((address) => familyOf(address) === familyOf(other));
  const remote = addressLike(own);
  if (!remote) return undefined;
  return peer.ranges.flatMap((range) => {
    const direct = addressLike(range);
    if (direct && subnets.some((subnet) => inCidr(direct, subnet))) return [route(range, direct, link)];
    const via = tunnelAddress(range);
    const mac = tunnelMac(peer);
    return [forwarding(mac, remote), neighbour(via, mac), route(range, via, TUNNEL)];
  });
}

/** The lines for `ip -batch` and `bridge -batch` that make `present` into `wanted`. */
export function commandsFor(present: Entry[], wanted: Entry[]): string[] {
  const before = new Map(present);
  const after = new Map(wanted);
  return [
    ...[...after].flatMap(([key, value]) =>
      before.get(key) === value ? [] : `${key.replace(' ', ' replace ')} ${value}`,
    ),
    ...[...before.keys()].flatMap((key) => (after.has(key) ? [] : key.replace(' ', ' del '))),
  ];
}

/** One VXLAN device carries both families. */
export interface Tunnel {
  mac: string;
  mtu: number;
  local: string;
  isUp: boolean;
  addresses: string[];
}

export const tunnelOf = (own: Peer, underlay: Underlay): Tunnel => ({
  mac: tunnelMac(own),
  mtu: podMtu(underlay),
  local: underlay.address,
  isUp: true,
  addresses: own.ranges.map(tunnelAddress).sort(),
});

/** NAT can spoil the outer UDP checksum, so there is none. The inner packet has its own. */
export const tunnelCommands = ({ mac, mtu, local, addresses }: Tunnel): string[] => [
  `link add ${TUNNEL} address ${mac} mtu ${mtu} type vxlan id 1 local ${local} dstport 4789 nolearning noudpcsum`,
  ...addresses.map((address) => `address add ${address} dev ${TUNNEL}${familyOf(address) === 6 ? ' nodad' : ''}`),
  `link set ${TUNNEL} up`,
];
