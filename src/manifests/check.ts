import { familyOf, isLoopback, nthAddress, overlaps } from '../support/address.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import { dig } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, warn } from '../support/findings.ts';
import { cut } from '../support/text.ts';
import { type Cluster, type ControlPlane, argOf, minorOf, subnetsOf } from './cluster.ts';

/** Refuses settings that are each well formed, but with which the control plane would not work. */
export function checkControlPlane({ cluster, address }: Pick<ControlPlane, 'cluster'> & { address?: string }): void {
  checkGates(cluster);
  const services = subnetsOf(cluster.networking.serviceSubnet);
  const pods = subnetsOf(cluster.networking.podSubnet);

  for (const subnet of services) {
    if (!nthAddress(subnet, 10)) {
      refuse(`The service subnet ${subnet} has no tenth address for the DNS Service`, 'Use a larger --service-cidr.');
    }
    if (minorOf(cluster) < 33 && nthAddress(subnet, 2 ** 20)) {
      const prefix = familyOf(subnet) === 4 ? 12 : 108;
      refuse(`The service subnet ${subnet} is too large`, `Before Kubernetes 1.33, use /${prefix} or a smaller one.`);
    }
  }
  for (const subnet of pods) checkNodeMask(cluster, subnet);

  if (address && isLoopback(address)) {
    refuse(`An API server cannot advertise the loopback address ${address}`, 'Fix --apiserver-advertise-address.');
  }
  const [primary = ''] = services;
  if (address && familyOf(primary) !== familyOf(address)) {
    refuse(
      `The API server's address ${address} and the first service subnet ${primary} are of different IP families`,
      'Set --service-cidr or --apiserver-advertise-address so that they agree.',
    );
  }
}

/** Such a cluster works until a node is given the part of the pod subnet that the Services have. */
export function findOverlaps({ networking }: Cluster): Finding[] {
  const hint = 'A pod may get the address of a Service; change --service-cidr or --pod-network-cidr.';
  return subnetsOf(networking.serviceSubnet).flatMap((services) =>
    subnetsOf(networking.podSubnet)
      .filter((pods) => overlaps(pods, services))
      .map((pods) => warn('Subnets', `The service subnet ${services} overlaps the pod subnet ${pods}`, hint)),
  );
}

// Settings that Services, pods, kubelets or stored data depend on.
export const FIXED_FIELDS = [
  'kubernetesVersion',
  'certificatesDir',
  'controlPlaneEndpoint',
  'networking.serviceSubnet',
  'networking.podSubnet',
  'networking.dnsDomain',
  'etcd.local.dataDir',
];

/** The fields in which two settings differ, and that no rollout can change. One can move to the local balancer and back. */
export const fixedDifferences = (from: Cluster, to: Cluster): string[] =>
  FIXED_FIELDS.filter((field) => dig(from, ...field.split('.')) !== dig(to, ...field.split('.'))).filter(
    (field) => field !== 'controlPlaneEndpoint' || hasLocalBalancer(from) === hasLocalBalancer(to),
  );

/** Refuses to change what a running cluster cannot change. An endpoint or a pod subnet may still be added. */
export function checkChange(running: Cluster, wanted: Cluster): void {
  if (hasLocalBalancer(running) !== hasLocalBalancer(wanted))
    refuse(
      `This cluster runs ${hasLocalBalancer(running) ? 'with' : 'without'} the local balancer, and init cannot change that on the other nodes`,
      hasLocalBalancer(running)
        ? "Leave localBalancer out. 'nodeboot rollout' can turn it off."
        : "Run 'nodeboot rollout --local-balancer'.",
    );
  for (const field of FIXED_FIELDS) {
    const [from, to] = [running, wanted].map((cluster) => dig(cluster, ...field.split('.')) as string | undefined);
    if (from === to || (from === undefined && !field.startsWith('etcd'))) continue;
    refuse(
      `This cluster runs with ${field} ${from ?? 'unset'}, and init cannot change it to ${to ?? 'unset'}`,
      field === 'kubernetesVersion'
        ? "Leave the version out, or upgrade with 'nodeboot upgrade apply'."
        : "Give the value that the cluster has, or run 'nodeboot reset' and make a new cluster.",
    );
  }
}

// kubeadm's gates, with the first and last minor version that takes each, and a value that nodeboot cannot honour.
const GATES: Record<string, [first: number, last: number, refused?: boolean]> = {
  ControlPlaneKubeletLocalMode: [31, 35],
  EtcdLearnerMode: [27, 32, false],
  NodeLocalCRISocket: [32, 36],
  PublicKeysECDSA: [19, 36],
  RootlessControlPlane: [22, Infinity, true],
  UpgradeAddonsBeforeControlPlane: [28, 30],
  WaitForAllControlPlaneComponents: [30, 34],
};

function checkGates(cluster: Cluster): void {
  const minor = minorOf(cluster);
  for (const [name, value] of Object.entries(cluster.featureGates ?? {})) {
    const gate = Object.hasOwn(GATES, name) ? GATES[name] : undefined;
    if (!gate || minor < gate[0] || minor > gate[1]) {
      const hint = "Remove it. A gate of a component goes in that component's extraArgs, as feature-gates.";
      refuse(`kubeadm 1.${minor} has no feature gate ${cut(name, 100)}`, hint);
    }
    if (value === gate[2]) refuse(`nodeboot does not support the feature gate ${name}=${value}`, 'Remove it.');
  }
}

function checkNodeMask({ controllerManager }: Cluster, subnet: string): void {
  if (argOf(controllerManager, 'allocate-node-cidrs') === 'false') return;
  const family = familyOf(subnet);
  const flag = `node-cidr-mask-size-ipv${family}`;
  const given = argOf(controllerManager, flag) ?? argOf(controllerManager, 'node-cidr-mask-size');
  const mask = Number(given ?? (family === 4 ? 24 : 64));
  const spare = mask - Number(subnet.split('/')[1]);
  if (spare >= 0 && (spare <= 16 || family === 4)) return;
  const hint = `Use a prefix from /${Math.max(mask - 16, 0)} to /${mask}, or set ${flag} in controllerManager.extraArgs.`;
  refuse(`The pod subnet ${subnet} cannot be split into a /${mask} for each node`, hint);
}

function refuse(message: string, hint: string): never {
  throw new NodebootError('CONFIG_INVALID', message, hint);
}
