import { HOLLOW } from '../kube/objects.ts';
import type { FleetSpec } from './options.ts';

/** What a fleet does to a cluster, as lines for the person who is about to start it. */
export function costsOf({ indexes, prefix, node }: FleetSpec, server: string, byToken: boolean): string[] {
  const count = indexes.length;
  const renewals = (count * 1000) / node.periods.leaseRenewalMs;
  return [
    `This adds ${count} Node${count === 1 ? '' : 's'} named ${prefix}-N to the cluster at ${server}.`,
    `- Each DaemonSet that tolerates their taints, as kube-proxy does, gets a pod on each: ${count} more for every one.`,
    '- Each takes a pod CIDR where the cluster allocates them. Once none is left, no real node that joins gets one.',
    `- Their Leases add ${renewals} writes a second to etcd.`,
    '- Pods on them run nothing but report Ready, so a Service that selects one sends its traffic nowhere.',
    ...(node.taints.some(({ key }) => key === HOLLOW)
      ? []
      : [`- Without the taint ${HOLLOW}, the scheduler will put real workloads on them.`]),
    ...(byToken ? ["- A node may not delete itself, so removing them takes an administrator's kubeconfig."] : []),
  ];
}
