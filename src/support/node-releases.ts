/** The last day of security fixes, by major version. */
const END_OF_LIFE: Record<number, string> = {
  20: '2026-04-30',
  21: '2024-06-01',
  22: '2027-04-30',
  23: '2025-06-01',
  24: '2028-04-30',
  25: '2026-06-01',
  26: '2029-04-30',
  27: '2030-04-30',
};

export interface NodeRelease {
  version: string;
  /** Null for a release that is newer than the table. */
  endOfLife: string | null;
  pastEndOfLife: boolean;
}

export function nodeRelease(version: string, now: number): NodeRelease {
  const endOfLife = END_OF_LIFE[Number.parseInt(version, 10)] ?? null;
  const today = new Date(now).toISOString().slice(0, 10);
  return { version, endOfLife, pastEndOfLife: endOfLife !== null && today > endOfLife };
}

export const endOfLifeWarning = ({ version, endOfLife }: NodeRelease): string =>
  `Node.js ${version} reached its end of life on ${endOfLife}, and gets no security fixes. ` +
  "Use a newer one, or the .deb or .rpm that 'npm run package' makes.";
