import type { Quantities } from '../kube/objects.ts';
import type { Taint } from '../kubelet/taints.ts';

/** What every node of a fleet has in common. */
export interface NodeConfig {
  /** Includes the labels for the OS and the architecture. */
  labels: Record<string, string>;
  taints: Taint[];
  capacity: Quantities;
  /** Addresses are taken from here in order, and repeat when it is used up. */
  nodeCidr: string;
  kubeletPort: number;
  kubeletVersion: string;
  networkDelayMs: number;
  /** How long a node's update in a rollout takes. */
  upgradeDelayMs: number;
  periods: typeof KUBELET_PERIODS;
}

export const KUBELET_PERIODS = {
  leaseRenewalMs: 10_000,
  /** How often a node compares its Node with what it should be. */
  statusCheckMs: 10_000,
  /** How often it writes its status even when nothing changed. */
  statusReportMs: 300_000,
  staticPodCheckMs: 20_000,
};

export const OS_LABEL = 'kubernetes.io/os';
export const ARCH_LABEL = 'kubernetes.io/arch';
