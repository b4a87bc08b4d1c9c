import { section } from '../cli/format.ts';
import type { FleetReport } from './fleet.ts';
import type { HollowResult } from './hollow.ts';

const BAR_WIDTH = 40;

const time = (ms: number): string => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);

/** How the joins went. */
export function joinText({ nodes, stages = {}, timings = {}, api }: Partial<FleetReport>): string {
  if (!nodes) return '';
  const distributions = Object.entries(stages);
  const milestone = (name: 'ready' | 'schedulable'): string[] => [
    name,
    `${stages[name]?.count ?? 0} of ${nodes.wanted}`,
    timings[name] === undefined ? '' : `after ${time(timings[name])}`,
  ];
  const percentiles = distributions.map(([stage, { count, min, p50, p90, p99, max }]) =>
    [stage, String(count)].concat([min, p50, p90, p99, max].map(time)),
  );
  const histograms = distributions.map(([stage, { count: total, histogram }]) => {
    const bar = (count: number): string => '#'.repeat(Math.ceil((BAR_WIDTH * count) / total));
    const rows = histogram.map(({ upTo, count }) => [`<= ${time(upTo)}`, String(count), bar(count)]);
    return section(`Histogram: ${stage}`, rows);
  });
  return [
    section('Nodes', [milestone('ready'), milestone('schedulable')]),
    percentiles.length > 0 ? section('Stages', [['', 'nodes', 'min', 'p50', 'p90', 'p99', 'max'], ...percentiles]) : '',
    ...histograms,
    errorsText('API errors during the joins', api),
  ].join('');
}

/** How the fleet stood at the end, and what is left of it. */
export function endText({ nodes, api, process, cleanup }: Partial<HollowResult>): string {
  if (!nodes || !process || !cleanup) return '';
  const left = `Nodes left in the cluster: ${cleanup.left}. To remove them:\n  ${cleanup.command}\n`;
  return [
    section('At the end', [
      ['ready', `${nodes.ready} of ${nodes.wanted}`],
      ['lapses from Ready', String(nodes.lapses)],
      ['deleted by others', String(nodes.deleted)],
      ['removed now', String(cleanup.removed)],
      ['nodeboot used', `${process.peakMemoryMiB} MiB at most, ${time(process.cpuMs)} of CPU`],
    ]),
    errorsText('API errors in all', api),
    cleanup.command ? left : '',
  ].join('');
}

function errorsText(title: string, { requests = 0, errors = [] }: Partial<FleetReport['api']> = {}): string {
  const rows = errors.map(({ count, request, cause }) => [String(count), request, cause]);
  return section(`${title}, of ${requests} requests`, rows) || `${title}: none in ${requests} requests\n`;
}
