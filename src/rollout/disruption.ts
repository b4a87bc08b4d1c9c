// A kubelet that restarts leaves its pods running. These are the changes with which it would not.
import { isDeepStrictEqual } from 'node:util';
import type { Load } from '../cluster/node-load.observe.ts';
import { evictionThreshold } from '../kubelet/eviction.ts';
import { amountOf } from '../kubelet/quantity.ts';
import { minorOf } from '../kubelet/version.ts';
import { type Fields, digString, isEmpty } from '../support/data.ts';
import { KUBELET_FOLDER } from '../support/paths.ts';
import { someOf } from '../support/text.ts';
import type { Disruption, Room } from './node-labels.ts';
import type { Pace } from './record.ts';

export interface Kubelet {
  version: string;
  config: Fields;
}

// With their defaults. A running container has been placed by them, in cgroups, on CPUs or in NUMA nodes.
const PLACING_FIELDS: Fields = {
  cgroupRoot: '',
  cgroupsPerQOS: true,
  cpuManagerPolicy: 'none',
  cpuManagerPolicyOptions: {},
  memoryManagerPolicy: 'None',
  reservedMemory: [],
  reservedSystemCPUs: '',
  topologyManagerPolicy: 'none',
  topologyManagerPolicyOptions: {},
  topologyManagerScope: 'container',
};

const changedPlacing = (from: Fields, to: Fields): string[] =>
  Object.entries(PLACING_FIELDS).flatMap(([field, usual]) =>
    isDeepStrictEqual(from[field] ?? usual, to[field] ?? usual) ? [] : field,
  );

const CHECKPOINTS = {
  cpu_manager_state: /^(cpuManager|reservedSystemCPUs)/,
  memory_manager_state: /^(memoryManager|reservedMemory)/,
};

/** The checkpoints on which a kubelet would not start after this change of its config. */
export const staleCheckpoints = (from: Fields, to: Fields): string[] =>
  Object.entries(CHECKPOINTS).flatMap(([name, fields]) =>
    changedPlacing(from, to).some((field) => fields.test(field)) ? `${KUBELET_FOLDER}/${name}` : [],
  );

/** `capacity` is the Node's. */
export function disruptionOf(from: Kubelet, to: Kubelet, capacity: Record<string, string> = {}): Disruption {
  // Kubernetes does not support a kubelet of another minor version under running pods.
  if (minorOf(from.version) !== minorOf(to.version)) return { drain: `its kubelet goes to 1.${minorOf(to.version)}` };
  const [placing] = changedPlacing(from.config, to.config);
  if (placing) return { drain: `${placing} changes` };
  const before = roomUnder(from.config, capacity);
  const less = Object.entries(roomUnder(to.config, capacity)).filter(([name, n]) => n < before[name as keyof Room]);
  const room = Object.fromEntries(less);
  return isEmpty(room) ? {} : { room };
}

/** A kubelet that starts admits its pods anew, and ends those for which it has no room. */
function roomUnder(config: Fields, capacity: Record<string, string>): Required<Room> {
  const total = (name: string): number => amountOf(name, capacity[name] ?? '0');
  const left = (name: string): number =>
    ['kubeReserved', 'systemReserved'].reduce(
      (rest, field) => rest - amountOf(name, digString(config, field, name) ?? '0'),
      total(name),
    );
  const byCores = Number(config.podsPerCore) * Math.ceil(total('cpu') / 1000);
  return {
    pods: Math.min(Number(config.maxPods) || 110, byCores || Infinity),
    cpu: left('cpu'),
    memory: left('memory') - evictionThreshold('memory.available', total('memory'), [], config).least,
  };
}

/** Why a node with this load must be drained, if it must. */
export function reasonToDrain({ drain, room = {} }: Disruption, { requests }: Load): string | undefined {
  const [lacking] = Object.entries(room).find(([name, left]) => (requests.get(name) ?? 0) > left) ?? [];
  if (drain || !lacking) return drain;
  return lacking === 'pods'
    ? 'it runs more pods than it would have room for'
    : `its pods ask for more ${lacking} than would be left`;
}

/** What a drain of these nodes would lose for good, and was not allowed to. The rules are `kubectl drain`'s. */
export function lossesOf(loads: Load[], pace: Pace): { message: string; hint: string }[] {
  const unowned = pace.force ? [] : loads.flatMap((load) => load.unowned);
  const withData = pace.deleteEmptyDirData ? [] : loads.flatMap((load) => load.withData);
  return [
    unowned.length > 0 && {
      message: `These pods have no controller to make them again: ${someOf(unowned)}`,
      hint: 'Move or delete them. To evict them all the same, add --force.',
    },
    withData.length > 0 && {
      message: `These pods would lose their emptyDir volumes: ${someOf(withData)}`,
      hint: 'To evict them all the same, add --delete-emptydir-data.',
    },
  ].filter((loss) => !!loss);
}
