import { METRICS, typeOf } from '../../src/daemon/supervisor/metrics.ts';
import { code, page, prose, table } from './markdown.js';

const rowOf = (metric) => [
  code(metric.name),
  typeOf(metric),
  metric.labels?.map(code).join(', ') ?? '',
  prose(metric.help),
];

export const metricsPage = () =>
  page(
    'Metrics',
    'src/daemon/supervisor/metrics.ts',
    '[The daemon](../daemon.md#health-and-metrics) serves these at `/metrics`, once `daemon.metricsPort` is set. They describe its last reconcile.',
    table(['Metric', 'Type', 'Labels', 'Meaning'], METRICS.map(rowOf)),
  );
