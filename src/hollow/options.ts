import { type Quantities, HOLLOW } from '../kube/objects.ts';
import { splitList } from '../kubelet/flag.ts';
import { labelProblem, qualifiedNameProblem, splitPair } from '../kubelet/labels.ts';
import { isDnsName } from '../kubelet/node-name.ts';
import { amountOf } from '../kubelet/quantity.ts';
import { type Taint, splitTaint, taintId, taintProblem } from '../kubelet/taints.ts';
import { isCidr, nthAddress } from '../support/address.ts';
import { lastByKey } from '../support/data.ts';
import { parseDuration } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { ARCH_LABEL, KUBELET_PERIODS, type NodeConfig, OS_LABEL } from './config.ts';

const DEFAULTS = {
  namePrefix: 'hollow',
  shard: '0/1',
  maxJoining: '100',
  timeout: '5m',
  nodeLabel: [] as string[],
  taint: [] as string[],
  hollowTaint: true,
  excludeFromLoadBalancers: true,
  capacity: [] as string[],
  maxPods: '110',
  podsPerCore: '0',
  nodeCidr: '192.0.2.0/24',
  kubeletPort: '10250',
  networkDelay: '0',
  upgradeDelay: '10s',
};
const DEFAULT_CAPACITY = 'cpu=4,memory=16Gi,ephemeral-storage=100Gi';

type Options = typeof DEFAULTS;

/** The flags that shape a fleet, as they were typed. */
export type FleetOptions = Partial<Options & Record<'nodes' | 'rate' | 'duration' | 'kubeletVersion', string>>;

export interface FleetSpec {
  prefix: string;
  /** The numbers of this shard's nodes. */
  indexes: number[];
  /** This shard's part of the rate, in joins a second. */
  rate: number;
  maxJoining: number;
  timeoutMs: number;
  durationMs: number;
  node: Omit<NodeConfig, 'kubeletVersion'> & { kubeletVersion?: string };
}

const MAX_NODES = 1_000_000;

export function parseFleetOptions(given: FleetOptions): FleetSpec {
  const options = { ...DEFAULTS, ...given };
  const { nodes, rate, duration, kubeletVersion, nodeCidr } = options;
  if (nodes === undefined) throw new NodebootError('USAGE', '--nodes is required', 'Add, for example, --nodes 100.');
  const total = integer('--nodes', nodes, 1, MAX_NODES);
  const [shard, shards] = parseShard(options.shard, total);
  if (rate !== undefined && !(/^[\d.]+$/.test(rate) && Number(rate) > 0)) {
    throw bad('--rate', rate, 'a number of joins a second, above 0');
  }
  if (!isCidr(nodeCidr) || !nthAddress(nodeCidr, 2))
    throw bad('--node-cidr', nodeCidr, 'a range of 4 or more addresses');
  if (kubeletVersion !== undefined && !/^v?1\.\d+\.\d+([-+][\w.+-]+)?$/.test(kubeletVersion)) {
    throw bad('--kubelet-version', kubeletVersion, 'a version such as 1.34.3');
  }
  return {
    prefix: parsePrefix(options.namePrefix, total),
    indexes: Array.from({ length: Math.ceil((total - shard) / shards) }, (_, index) => shard + index * shards),
    rate: Number(rate ?? Infinity) / shards,
    maxJoining: integer('--max-joining', options.maxJoining, 1, MAX_NODES),
    timeoutMs: parseTimeout(options.timeout),
    durationMs: duration === undefined ? Infinity : time('--duration', duration),
    node: {
      labels: labelsOf(options),
      taints: taintsOf(options),
      capacity: capacityOf(options),
      nodeCidr,
      kubeletPort: integer('--kubelet-port', options.kubeletPort, 1, 65_535),
      kubeletVersion: kubeletVersion?.replace(/^v?/, 'v'),
      networkDelayMs: time('--network-delay', options.networkDelay),
      upgradeDelayMs: time('--upgrade-delay', options.upgradeDelay),
      periods: KUBELET_PERIODS,
    },
  };
}

export const nodeNameOf = (prefix: string, index: number): string => `${prefix}-${index}`;

export function parsePrefix(prefix: string, nodes = 1): string {
  const longest = nodeNameOf(prefix, nodes - 1);
  if (isDnsName(prefix) && longest.length <= 63) return prefix;
  throw bad('--name-prefix', prefix, 'lower-case letters, digits, "-" and ".", for names of up to 63 characters');
}

export function parseTimeout(text = DEFAULTS.timeout): number {
  const ms = time('--timeout', text);
  if (ms === 0) throw bad('--timeout', text, 'a duration above 0');
  return ms;
}

function parseShard(text: string, nodes: number): [number, number] {
  const [, shard = NaN, shards = NaN] = /^(\d+)\/(\d+)$/.exec(text)?.map(Number) ?? [];
  if (shard < shards && shards <= nodes) return [shard, shards];
  throw bad('--shard', text, 'I/N, with I from 0 to N-1 and N no more than --nodes');
}

function labelsOf({ nodeLabel, excludeFromLoadBalancers }: Options): Record<string, string> {
  const given = items(nodeLabel).map(splitPair);
  for (const [key, value] of given) {
    const isOwn = [HOLLOW, 'kubernetes.io/hostname'].includes(key);
    const problem = isOwn ? `nodeboot sets ${key} itself` : labelProblem(key, value);
    if (problem) throw refused('--node-label', problem);
  }
  const { [OS_LABEL]: os = 'linux', [ARCH_LABEL]: arch = 'amd64', ...others } = Object.fromEntries(given);
  return {
    [HOLLOW]: 'true',
    ...(excludeFromLoadBalancers && { 'node.kubernetes.io/exclude-from-external-load-balancers': 'true' }),
    [OS_LABEL]: os,
    [ARCH_LABEL]: arch,
    [`beta.${OS_LABEL}`]: os,
    [`beta.${ARCH_LABEL}`]: arch,
    ...others,
  };
}

function taintsOf({ taint, hollowTaint }: Options): Taint[] {
  const given = items(taint).map(splitTaint);
  const problem = given.map(taintProblem).find(Boolean);
  if (problem) throw refused('--taint', problem);
  return lastByKey([...(hollowTaint ? [{ key: HOLLOW, effect: 'NoSchedule' }] : []), ...given], taintId);
}

function capacityOf({ capacity, maxPods, podsPerCore }: Options): Quantities {
  const pairs = items([DEFAULT_CAPACITY, ...capacity]).map(splitPair);
  for (const [name, quantity] of pairs) {
    if (name === 'pods') throw refused('--capacity', 'the number of pods is set by --max-pods');
    const isExtended = name.includes('/') && !qualifiedNameProblem(name);
    if (!isExtended && !/^(cpu|memory|ephemeral-storage|hugepages-\d+[KMG]i)$/.test(name)) {
      throw bad('--capacity', name, 'cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME');
    }
    if (!Number.isFinite(amountOf(name, quantity)) || (isExtended && amountOf('cpu', quantity) % 1000 !== 0)) {
      throw bad('--capacity', `${name}=${quantity}`, isExtended ? 'a whole number' : 'a quantity such as 4 or 16Gi');
    }
  }
  const resources = Object.fromEntries(pairs);
  const cores = Math.ceil(amountOf('cpu', resources.cpu ?? '') / 1000);
  const byCores = integer('--pods-per-core', podsPerCore, 0, 10_000) * cores || Infinity;
  return { ...resources, pods: String(Math.min(integer('--max-pods', maxPods, 0, 10_000), byCores)) };
}

const items = (flags: string[]): string[] => flags.flatMap(splitList);

function integer(flag: string, text: string, min: number, max: number): number {
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw bad(flag, text, `a whole number from ${min} to ${max}`);
}

function time(flag: string, text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw bad(flag, text, 'a duration such as 30s or 5m');
  return ms;
}

const refused = (flag: string, problem: string): NodebootError =>
  new NodebootError('USAGE', `${flag}: ${problem}`, "See 'nodeboot hollow --help'.");

const bad = (flag: string, value: string, expected: string): NodebootError =>
  refused(flag, `expected ${expected}, but got ${JSON.stringify(value.slice(0, 100))}`);
