import type { NodeCounts, Fleet } from './fleet.ts';
import { type ApiErrorCount, type Distribution, STAGES, type Stage, type Metrics, distributionOf } from './metrics.ts';

export interface FleetReport {
  nodes: NodeCounts;
  /** Milliseconds from the first join until every node had been Ready, and schedulable. Absent until then. */
  timings: { ready?: number; schedulable?: number };
  stages: Partial<Record<Stage, Distribution>>;
  api: { requests: number; errors: ApiErrorCount[] };
  /** Of nodeboot itself, so that one can tell whether it or the cluster was the limit. */
  process: { peakMemoryMiB: number; cpuMs: number };
}

export function reportOf({ counts, milestones }: Fleet, metrics: Metrics): FleetReport {
  const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
  const passed = STAGES.filter((stage) => metrics.samples[stage].length > 0);
  return {
    nodes: { ...counts },
    timings: { ...milestones },
    stages: Object.fromEntries(passed.map((stage) => [stage, distributionOf(metrics.samples[stage])])),
    api: {
      requests: metrics.requests,
      errors: [...metrics.errors.values()].map((error) => ({ ...error })).sort((a, b) => b.count - a.count),
    },
    process: { peakMemoryMiB: Math.round(maxRSS / 1024), cpuMs: Math.round((userCPUTime + systemCPUTime) / 1000) },
  };
}
