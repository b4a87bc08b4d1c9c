import type { Census, Fleet } from './fleet.ts';
import { type ApiErrorCount, type Distribution, STAGES, type Stage, type Tally, distributionOf } from './tally.ts';

export interface FleetReport {
  nodes: Census;
  /** Milliseconds from the first join until every node had been Ready, and schedulable. Absent until then. */
  timings: { ready?: number; schedulable?: number };
  stages: Partial<Record<Stage, Distribution>>;
  api: { requests: number; errors: ApiErrorCount[] };
  /** Of nodeboot itself, so that one can tell whether it or the cluster was the limit. */
  process: { peakMemoryMiB: number; cpuMs: number };
}

export function reportOf({ census, milestones }: Fleet, tally: Tally): FleetReport {
  const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
  const passed = STAGES.filter((stage) => tally.samples[stage].length > 0);
  return {
    nodes: { ...census },
    timings: { ...milestones },
    stages: Object.fromEntries(passed.map((stage) => [stage, distributionOf(tally.samples[stage])])),
    api: {
      requests: tally.requests,
      errors: [...tally.errors.values()].map((error) => ({ ...error })).sort((a, b) => b.count - a.count),
    },
    process: { peakMemoryMiB: Math.round(maxRSS / 1024), cpuMs: Math.round((userCPUTime + systemCPUTime) / 1000) },
  };
}
