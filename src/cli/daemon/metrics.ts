import type { Server } from 'node:http';
import { type DaemonState, problemsOf } from './supervisor.ts';

/** Serves /healthz and /metrics on loopback unless `address` is given. `onError` hears of a port that cannot be opened. */
export async function serveMetrics(
  port: number,
  state: DaemonState,
  onError: (error: Error) => void,
  address = '127.0.0.1',
): Promise<Server> {
  const { createServer } = await import('node:http');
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
  return server.on('error', onError).listen(port, address).unref();
}

type Sample = [value: number | boolean, labels?: Record<string, string>];

/** The worst first. */
const OUTCOMES = ['fail', 'echo', 'unknown', 'warn', 'pass'] as const;

const PHASES = ['waiting', 'joining', 'member', 'held'];

/** Prometheus' text format. */
export function renderMetrics(state: DaemonState): string {
  const { passes, last } = state;
  const { phase, drift = [], certificates = [], probes = [], lastBackupAt } = last?.daemon ?? {};
  const outcomes = [...new Set(probes.map(({ name }) => name))].map((probe): Sample => {
    const seen = probes
      .filter(({ name }) => name === probe)
      .map(({ outcome, causedBy }) => (causedBy ? 'echo' : outcome));
    return [1, { probe, outcome: OUTCOMES.find((outcome) => seen.includes(outcome))! }];
  });
  const expiries = certificates.map(({ path, expiresAt }): Sample => [Date.parse(expiresAt) / 1000, { path }]);
  const metrics: [name: string, help: string, samples: Sample[]][] = [
    ['healthy', 'Whether the last pass succeeded and left no problem.', [[problemsOf(state).length === 0]]],
    ['phase', 'The phase that this host is in.', PHASES.map((name) => [name === phase, { phase: name }])],
    ['passes_total', 'Passes by result.', Object.entries(passes).map(([result, count]) => [count, { result }])],
    ['last_pass_success', 'Whether the last pass succeeded.', [[last?.ok ?? false]]],
    ['last_pass_error', 'The error code of the last pass.', last?.error ? [[1, { code: last.error.code }]] : []],
    ['last_pass_timestamp_seconds', 'When the last pass ended.', [[(last?.endedAt ?? 0) / 1000]]],
    ['last_pass_duration_seconds', 'How long the last pass took.', [[Math.round(last?.durationMs ?? 0) / 1000]]],
    ['drift', 'Files and settings that have drifted and are not repaired.', [[drift.length]]],
    ['certificate_expiry_timestamp_seconds', 'When each certificate expires.', expiries],
    ['probe', 'The outcome of each probe of the last pass.', outcomes],
    [
      'last_backup_timestamp_seconds',
      'When the newest scheduled backup was taken.',
      lastBackupAt === undefined ? [] : [[lastBackupAt / 1000]],
    ],
  ];
  return metrics
    .flatMap(([name, help, samples]) => [
      `# HELP nodeboot_${name} ${help}\n`,
      `# TYPE nodeboot_${name} ${name.endsWith('_total') ? 'counter' : 'gauge'}\n`,
      ...samples.map(([value, labels]) => `nodeboot_${name}${formatLabels(labels)} ${Number(value)}\n`),
    ])
    .join('');
}

function formatLabels(labels: Record<string, string> = {}): string {
  const escape = (value: string): string => value.replaceAll(/["\\]/g, '\\$&').replaceAll('\n', '\\n');
  const pairs = Object.entries(labels).map(([name, value]) => `${name}="${escape(value)}"`);
  return pairs.length > 0 ? `{${pairs.join(',')}}` : '';
}
