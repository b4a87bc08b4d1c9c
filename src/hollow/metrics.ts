import type { NodebootError } from '../support/errors.ts';

/** In order. The last two are measured from the start of the node's join, and the others each from its own start. */
const STAGES = ['key', 'discovery', 'certificate', 'register', 'ready', 'schedulable'] as const;
type Stage = (typeof STAGES)[number];

interface ApiErrorCount {
  /** Such as `PUT leases`. */
  request: string;
  /** An HTTP status, or an error code where there was no reply. */
  cause: string;
  count: number;
  /** The message of the first one. */
  example: string;
}

export interface MetricsReport {
  stages: Partial<Record<Stage, Distribution>>;
  api: { requests: number; errors: ApiErrorCount[] };
  /** Of nodeboot itself, so that one can tell whether it or the cluster was the limit. */
  process: { peakMemoryMiB: number; cpuMs: number };
}

/** What a run counts while it goes on. */
export class Metrics {
  requests = 0;
  readonly errors = new Map<string, ApiErrorCount>();
  /** Milliseconds, one for each node that has passed the stage. */
  readonly samples = Object.fromEntries(STAGES.map((stage) => [stage, [] as number[]])) as Record<Stage, number[]>;
  /** Hears of each kind of API error once, however many nodes meet it. */
  onNewError?: (line: string) => void;

  failed(request: string, cause: string, { message }: NodebootError): void {
    const key = `${request} ${cause}`;
    const entry = this.errors.get(key) ?? { request, cause, count: 0, example: message };
    this.errors.set(key, entry);
    if (++entry.count === 1) this.onNewError?.(`${request}: ${message}`);
  }

  async time<T>(stage: Stage, work: () => Promise<T>): Promise<T> {
    const started = performance.now();
    const result = await work();
    this.samples[stage].push(performance.now() - started);
    return result;
  }

  report(): MetricsReport {
    const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
    const passed = STAGES.filter((stage) => this.samples[stage].length > 0);
    const errors = [...this.errors.values()].map((error) => ({ ...error })).sort((a, b) => b.count - a.count);
    return {
      stages: Object.fromEntries(passed.map((stage) => [stage, distributionOf(this.samples[stage])])),
      api: { requests: this.requests, errors },
      process: { peakMemoryMiB: Math.round(maxRSS / 1024), cpuMs: Math.round((userCPUTime + systemCPUTime) / 1000) },
    };
  }
}

/** Milliseconds. A bucket counts the samples above the bound before it, up to its own. */
interface Distribution {
  count: number;
  min: number;
  p50: number;
  p90: number;
  p99: number;
  max: number;
  histogram: { upTo: number; count: number }[];
}

export function distributionOf(samples: number[]): Distribution {
  const sorted = samples.map(Math.round).sort((a, b) => a - b);
  const percentile = (percent: number): number =>
    sorted[Math.max(0, Math.ceil((sorted.length * percent) / 100) - 1)] ?? 0;
  const histogram: Distribution['histogram'] = [];
  for (let step = 0, counted = 0; counted < sorted.length; step++) {
    const upTo = ([1, 2, 5][step % 3] ?? 1) * 10 ** Math.floor(step / 3);
    const total = sorted.findLastIndex((sample) => sample <= upTo) + 1;
    if (total > 0) histogram.push({ upTo, count: total - counted });
    counted = total;
  }
  const [min = 0, p50 = 0, p90 = 0, p99 = 0, max = 0] = [0, 50, 90, 99, 100].map(percentile);
  return { count: sorted.length, min, p50, p90, p99, max, histogram };
}
