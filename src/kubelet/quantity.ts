const POWERS_OF_TEN: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** A Kubernetes quantity as the scheduler counts it: thousandths for `cpu`, whole units otherwise. NaN if it is none. */
export function amountOf(resource: string, quantity: string): number {
  const match = /^\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|[eE]([-+]?\d+)|([numkMGTPE]))?$/.exec(quantity);
  if (!match) return NaN;
  const [, digits, binary, exponent, decimal = ''] = match;
  const power = Number(exponent ?? POWERS_OF_TEN[decimal] ?? 0) + (resource === 'cpu' ? 3 : 0);
  // Shifting the exponent in the text is exact, where 1.1 * 1000 is not.
  return Math.ceil(Number(`${digits}e${power}`) * (binary ? 1024 ** ('KMGTPE'.indexOf(binary) + 1) : 1));
}
