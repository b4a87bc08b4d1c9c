import { createHash, randomUUID } from 'node:crypto';
import { type Condition, type Node, HOLLOW, findCondition } from '../kube/objects.ts';
import { type Announcement, PROTOCOL, annotationsOf, rolloutAnnotations } from '../rollout/node-labels.ts';
import { type NodeStatus, STATUS_ANNOTATION, conditionOf } from '../status/cluster/node-status.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { ARCH_LABEL, type NodeConfig, OS_LABEL } from './config.ts';
import manifest from 'nodeboot/package.json' with { type: 'json' };

/** One node of a fleet. */
export interface Machine {
  name: string;
  address: string;
  config: NodeConfig;
  networkReady: boolean;
  /** What rollouts have given it since the process began. */
  bootId?: string;
  containerdVersion?: string;
}

// Every node of a process came up when the process did.
const BOOT_ID = randomUUID();

const providerIdOf = (name: string): string => `kubemark://${name}`;

/** Needs both the label and the provider ID: anyone may put the label on a real Node, and kubemark's own nodes have the provider ID. */
export const isHollow = ({ metadata, spec }: Node): boolean =>
  metadata.labels?.[HOLLOW] === 'true' && spec?.providerID === providerIdOf(metadata.name);

export function refuseRealNode(node: Node | undefined): void {
  if (!node || isHollow(node)) return;
  const message = `The cluster has a Node named ${node.metadata.name}, and it is not a hollow node`;
  throw new NodebootError('NODE_NAME_IN_USE', message, 'Choose other names with --name-prefix.');
}

export const FIRST_ANNOUNCEMENT: Announcement = {
  takesPart: true,
  protocol: PROTOCOL,
  installs: true,
  containerd: '1',
};

// A hollow node stands for its daemon too.
const healthOf = ({ bootId = BOOT_ID }: Machine): NodeStatus => ({
  state: 'healthy',
  nodeboot: manifest.version,
  bootId,
});
const statusAnnotation = (machine: Machine): object => ({ [STATUS_ANNOTATION]: JSON.stringify(healthOf(machine)) });
const annotationsFor = (machine: Machine): object => ({
  ...annotationsOf({ announcement: FIRST_ANNOUNCEMENT }),
  ...statusAnnotation(machine),
});

export const newNode = (machine: Machine, now: number): object => ({
  apiVersion: 'v1',
  kind: 'Node',
  // There is no controller-managed-attach-detach annotation, so that no real disk is ever attached.
  metadata: { name: machine.name, labels: labelsOf(machine), annotations: annotationsFor(machine) },
  spec: { providerID: providerIdOf(machine.name), taints: machine.config.taints },
  status: statusOf(machine, undefined, now),
});

/** A strategic merge patch for the status. Only the first one sets every label: an operator may change them later. */
export function statusPatch(machine: Machine, node: Node, now: number, isFirst: boolean): object {
  const { addresses, ...status } = statusOf(machine, node, now);
  return {
    metadata: isFirst
      ? { labels: labelsOf(machine), annotations: annotationsFor(machine) }
      : {
          labels: Object.fromEntries(platformLabels(machine)),
          annotations: machine.bootId && statusAnnotation(machine),
        },
    status: { ...status, addresses: [...addresses, { $patch: 'replace' }] },
  };
}

/** Whether the Node differs from the truth in something that a kubelet corrects at once. */
export function isStale(machine: Machine, { metadata, status }: Node): boolean {
  return (
    platformLabels(machine).some(([key, value]) => metadata.labels?.[key] !== value) ||
    conditionsOf(machine).some((condition) => findCondition(status, condition.type)?.status !== condition.status) ||
    Object.entries(status?.capacity ?? {}).some(([name, quantity]) => status?.allocatable?.[name] !== quantity)
  );
}

/** What is worth holding of a Node, when thousands are held. */
export function trimNode({ metadata: whole, spec, status }: Node): Node {
  const { name, uid, resourceVersion, labels } = whole;
  const metadata = { name, uid, resourceVersion, labels, annotations: rolloutAnnotations({ metadata: whole }) };
  const { capacity, allocatable, conditions: all } = status ?? {};
  const conditions = all?.map(({ type, status, lastTransitionTime }) => ({ type, status, lastTransitionTime }));
  return { metadata, spec, status: { capacity, allocatable, conditions } };
}

const labelsOf = ({ name, config }: Machine): Record<string, string> => ({
  ...config.labels,
  'kubernetes.io/hostname': name,
});

const platformLabels = ({ config }: Machine): [string, string | undefined][] =>
  [OS_LABEL, ARCH_LABEL].map((key) => [key, config.labels[key]]);

function statusOf(machine: Machine, node: Node | undefined, now: number) {
  const { name, address, config } = machine;
  const id = createHash('sha256').update(name).digest('hex').slice(0, 32);
  const time = formatTime(now);
  return {
    capacity: config.capacity,
    // An extended resource that someone adds to the capacity becomes allocatable.
    allocatable: { ...node?.status?.capacity, ...config.capacity },
    conditions: conditionsOf(machine).map((condition) => {
      const before = findCondition(node?.status, condition.type);
      const lastTransitionTime = before?.status === condition.status ? before.lastTransitionTime : time;
      return { ...condition, lastHeartbeatTime: time, lastTransitionTime };
    }),
    addresses: [
      { type: 'InternalIP', address },
      { type: 'Hostname', address: name },
    ],
    daemonEndpoints: { kubeletEndpoint: { Port: config.kubeletPort } },
    nodeInfo: {
      machineID: id,
      systemUUID: id,
      bootID: machine.bootId ?? BOOT_ID,
      kernelVersion: 'hollow',
      osImage: 'nodeboot hollow node',
      containerRuntimeVersion: `hollow://${machine.containerdVersion ?? 1}`,
      kubeletVersion: config.kubeletVersion,
      operatingSystem: config.labels[OS_LABEL],
      architecture: config.labels[ARCH_LABEL],
    },
  };
}

function condition(type: string, status: string, reason: string, message: string): Condition {
  return { type, status, reason, message };
}

const ALWAYS = [
  condition('MemoryPressure', 'False', 'KubeletHasSufficientMemory', 'a hollow node uses no memory'),
  condition('DiskPressure', 'False', 'KubeletHasNoDiskPressure', 'a hollow node uses no disk'),
  condition('PIDPressure', 'False', 'KubeletHasSufficientPID', 'a hollow node starts no processes'),
  conditionOf({ state: 'healthy' }),
];
const READY = [...ALWAYS, condition('Ready', 'True', 'KubeletReady', 'the hollow node is ready')];
const NOT_READY = [...ALWAYS, condition('Ready', 'False', 'KubeletNotReady', 'the network is not ready')];

const conditionsOf = ({ networkReady }: Machine): Condition[] => (networkReady ? READY : NOT_READY);
