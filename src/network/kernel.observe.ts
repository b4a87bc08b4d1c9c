// The kernel's links and routes, as iproute2 prints them.
import { type Exec, lastErrorLine } from '../host/exec.ts';
import { familyOf } from '../support/address.ts';
import { parseJson } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import {
  type Entry,
  PROTOCOL,
  TUNNEL,
  type Tunnel,
  type Underlay,
  forwarding,
  neighbour,
  route,
  unreachable,
} from './routes.render.ts';

interface Link {
  ifname: string;
  address: string;
  mtu: number;
  flags: string[];
  linkinfo?: { info_data?: { local?: string; local6?: string } };
  addr_info: { local: string; prefixlen: number; scope: string }[];
}

export interface Route {
  dst: string;
  dev: string;
  gateway?: string;
  protocol?: string;
}

export async function runTool(exec: Exec, program: string, args: string[], input?: string): Promise<string> {
  const result = await exec.run(program, args, { input });
  if (result.exitCode === 0) return result.stdout;
  // In a batch, the later failures follow from the first.
  const cause = lastErrorLine({ ...result, stderr: result.stderr.split('\n')[0]! });
  const hint = "The built-in network needs iproute2, iptables or nftables, and between subnets the kernel's vxlan.";
  throw new NodebootError('SERVICE_ERROR', `${program} failed: ${cause}`, hint);
}

/** One list for each question, from one process. */
async function show<T extends unknown[][]>(exec: Exec, program: string, ...questions: string[]): Promise<T> {
  const text = await runTool(exec, program, ['-json', '-details', '-batch', '-'], `${questions.join('\n')}\n`);
  const lines = text.split('\n').filter(Boolean);
  return questions.map((_, index) => parseJson(lines[index] ?? '') ?? []) as T;
}

/** `ip` leaves the prefix out of a route to one address. */
const withPrefix = (range: string): string =>
  range.includes('/') ? range : `${range}/${familyOf(range) === 4 ? 32 : 128}`;

/** Of all tables and both families, with the host's own addresses, and without the default routes and nodeboot's. */
export async function readForeignRoutes(exec: Exec): Promise<Route[]> {
  const [routes] = await show<[Route[]]>(exec, 'ip', 'route show table all');
  const foreign = routes.filter(
    ({ dst, dev, protocol }) => dst !== 'default' && dev !== TUNNEL && protocol !== PROTOCOL,
  );
  return foreign.map((found) => ({ ...found, dst: withPrefix(found.dst) }));
}

export interface Kernel {
  links: Link[];
  tunnel: Tunnel | undefined;
  /** nodeboot's own. */
  entries: Entry[];
}

export async function readKernel(exec: Exec): Promise<Kernel> {
  const [links, routes, neighbours] = await show<[Link[], Route[], { dst: string; dev: string; lladdr: string }[]]>(
    exec,
    'ip',
    ...['address show', `route show table all proto ${PROTOCOL}`, 'neigh show nud permanent'],
  );
  const device = links.find(({ ifname }) => ifname === TUNNEL);
  const [table] = device
    ? await show<[{ mac: string; dst: string }[]]>(exec, 'bridge', `fdb show dev ${TUNNEL}`)
    : [[]];
  const entries = [
    ...routes.map(({ dst, gateway, dev }) => (gateway ? route(withPrefix(dst), gateway, dev) : unreachable(dst))),
    ...neighbours.flatMap(({ dst, dev, lladdr }) => (dev === TUNNEL ? [neighbour(dst, lladdr)] : [])),
    ...table.map(({ mac, dst }) => forwarding(mac, dst)),
  ];
  return { links, tunnel: device && tunnelIn(device), entries };
}

const tunnelIn = ({ address, mtu, flags, linkinfo, addr_info }: Link): Tunnel => ({
  mac: address,
  mtu,
  local: linkinfo?.info_data?.local ?? linkinfo?.info_data?.local6 ?? '',
  isUp: flags.includes('UP'),
  addresses: addr_info.flatMap(({ local, scope }) => (scope === 'link' ? [] : local)).sort(),
});

const ETHERNET_MTU = 1500;

/** The link that has the node's address. One without ARP, such as WireGuard's, cannot forward to a next hop. */
export function findUnderlay({ links }: Kernel, address: string, mayBeDirect: boolean): Underlay | undefined {
  const link = links.find(({ addr_info }) => addr_info.some(({ local }) => local === address));
  if (!link) return undefined;
  const isDirect = mayBeDirect && !link.flags.some((flag) => flag === 'NOARP' || flag === 'LOOPBACK');
  const subnets = link.addr_info.flatMap(({ local, prefixlen, scope }) =>
    isDirect && scope !== 'link' ? `${local}/${prefixlen}` : [],
  );
  return { address, link: link.ifname, mtu: link.flags.includes('LOOPBACK') ? ETHERNET_MTU : link.mtu, subnets };
}
