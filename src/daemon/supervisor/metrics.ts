import { type Server, createServer } from 'node:http';
import type { ReconcileReport } from '../report.ts';
import { type DaemonState, problemsOf } from './supervisor.ts';

/** Serves /healthz and /metrics on loopback unless `address` is given. */
export function serveMetrics(port: number, state: DaemonState, address = '127.0.0.1'): Server {
  const server = createServer(({ url = '' }, response) => {
    const reply = (status: number, text: string): void =>
      void response.writeHead(status, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }).end(text);
    const [path] = url.split('?');
    const problems = problemsOf(state);
    if (path === '/metrics') reply(200, renderMetrics(state));
    else if (path !== '/healthz') reply(404, 'Try /healthz or /metrics\n');
    else reply(problems.length > 0 ? 503 : 200, `${problems.join('\n') || 'ok'}\n`);
  });
  server.maxConnections = 32;
  return server.listen(port, address).unref();
}

type Sample = [value: number | boolean, ...labels: string[]];

/** The worst first. */
const OUTCOMES = ['fail', 'echo', 'unknown', 'warn', 'pass'] as const;

const PHASES = ['waiting', 'joining', 'member', 'held'];

interface Metric {
  name: string;
  labels?: string[];
  help: string;
  samples(last: Partial<NonNullable<DaemonState['last']>>, state: DaemonState): Sample[];
}

export const METRICS: Metric[] = [
  {
    name: 'nodeboot_healthy',
    help: '1 if the last reconcile succeeded and left no problem.',
    samples: (_, state) => [[problemsOf(state).length === 0]],
  },
  {
    name: 'nodeboot_phase',
    labels: ['phase'],
    help: `1 for the phase that this host is in: ${PHASES.join(', ')}.`,
    samples: ({ daemon }) => PHASES.map((name) => [name === daemon?.phase, name]),
  },
  {
    name: 'nodeboot_passes_total',
    labels: ['result'],
    help: 'Reconciles that were ok, and that failed.',
    samples: (_, { passes }) => Object.entries(passes).map(([result, count]) => [count, result]),
  },
  {
    name: 'nodeboot_last_pass_success',
    help: '1 if the last reconcile succeeded.',
    samples: ({ ok = false }) => [[ok]],
  },
  {
    name: 'nodeboot_last_pass_error',
    labels: ['code'],
    help: '1 for the error code of the last reconcile, if it failed.',
    samples: ({ error }) => (error ? [[1, error.code]] : []),
  },
  {
    name: 'nodeboot_last_pass_timestamp_seconds',
    help: 'When the last reconcile ended.',
    samples: ({ endedAt = 0 }) => [[endedAt / 1000]],
  },
  {
    name: 'nodeboot_last_pass_duration_seconds',
    help: 'How long the last reconcile took.',
    samples: ({ durationMs = 0 }) => [[Math.round(durationMs) / 1000]],
  },
  {
    name: 'nodeboot_drift',
    help: 'Files and settings that have drifted and are not repaired.',
    samples: ({ daemon }) => [[daemon?.drift.length ?? 0]],
  },
  {
    name: 'nodeboot_certificate_expiry_timestamp_seconds',
    labels: ['path'],
    help: "When each of the node's certificates expires.",
    samples: ({ daemon }) =>
      daemon?.certificates.map(({ path, expiresAt }) => [Date.parse(expiresAt) / 1000, path]) ?? [],
  },
  {
    name: 'nodeboot_probe',
    labels: ['probe', 'outcome'],
    help: "1 for each probe's outcome: pass, warn, fail, unknown, or echo for a failure that follows from another.",
    samples: ({ daemon }) => worstOutcomes(daemon?.probes ?? []),
  },
  {
    name: 'nodeboot_last_backup_timestamp_seconds',
    help: 'When the newest sound scheduled backup was taken, or 0. With a command, only one that it took counts. Absent where none is scheduled.',
    samples: ({ daemon }) => (daemon?.lastBackupAt === undefined ? [] : [[daemon.lastBackupAt / 1000]]),
  },
];

const worstOutcomes = (probes: NonNullable<ReconcileReport['probes']>): Sample[] =>
  [...new Set(probes.map(({ name }) => name))].map((probe) => {
    const seen = probes
      .filter(({ name }) => name === probe)
      .map(({ outcome, causedBy }) => (causedBy ? 'echo' : outcome));
    return [1, probe, OUTCOMES.find((outcome) => seen.includes(outcome))!];
  });

export const typeOf = ({ name }: Metric): string => (name.endsWith('_total') ? 'counter' : 'gauge');

/** Prometheus' text format. */
export const renderMetrics = (state: DaemonState): string =>
  METRICS.flatMap((metric) => [
    `# HELP ${metric.name} ${metric.help}\n`,
    `# TYPE ${metric.name} ${typeOf(metric)}\n`,
    ...metric
      .samples(state.last ?? {}, state)
      .map(([value, ...values]) => `${metric.name}${formatLabels(metric.labels ?? [], values)} ${Number(value)}\n`),
  ]).join('');

function formatLabels(names: string[], values: string[]): string {
  const escape = (value: string): string => value.replaceAll(/["\\]/g, '\\$&').replaceAll('\n', '\\n');
  const pairs = names.map((name, index) => `${name}="${escape(values[index]!)}"`);
  return pairs.length > 0 ? `{${pairs.join(',')}}` : '';
}
