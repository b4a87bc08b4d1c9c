export interface Capacity {
  cpus: number;
  memoryMiB: number;
  maxPods: number;
}

/** Each tier takes its share of what lies between the tier before it and its own bound. */
type Tiers = [upTo: number, share: number][];

const MILLICORES_PER_CPU: Tiers = [
  [1, 60],
  [2, 10],
  [4, 5],
  [Infinity, 2.5],
];

const GKE_PERCENT_OF_MIB: Tiers = [
  [4096, 25],
  [8192, 20],
  [16_384, 10],
  [131_072, 6],
  [Infinity, 2],
];

/** `kubeReserved` as EKS or GKE would size it for this host. */
export function kubeReserved(formula: 'eks' | 'gke', { cpus, memoryMiB, maxPods }: Capacity): Record<string, string> {
  const cpu = `${Math.floor(tiered(cpus, MILLICORES_PER_CPU))}m`;
  if (formula === 'eks') return { cpu, memory: `${255 + 11 * maxPods}Mi`, 'ephemeral-storage': '1Gi' };
  return { cpu, memory: `${memoryMiB < 1024 ? 255 : Math.floor(tiered(memoryMiB, GKE_PERCENT_OF_MIB) / 100)}Mi` };
}

const tiered = (amount: number, tiers: Tiers): number =>
  tiers.reduce(
    (total, [upTo, share], index) => total + share * Math.max(0, Math.min(amount, upTo) - (tiers[index - 1]?.[0] ?? 0)),
    0,
  );
