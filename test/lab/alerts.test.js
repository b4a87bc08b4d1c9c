// It needs no host, but Prometheus' own promtool, which the lab fetches.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';
import test from 'ava';
import { execa } from 'execa';
import { renderMetrics } from '../../src/daemon/supervisor/metrics.ts';
import { lab } from '../helpers/lab.js';

const RULES = fileURLToPath(new URL('../../examples/prometheus/alerts.yaml', import.meta.url));
const DAY_MS = 86_400_000;

const promtool = async (args, options) =>
  execa((await lab(['promtool'])).stdout, args, { all: true, reject: false, ...options });

// In promtool's tests, time begins at zero.
const expiring = (path, days) => ({ path, expiresAt: new Date(days * DAY_MS).toISOString() });

const metricsOf = ({ error, ...daemon }) =>
  renderMetrics({
    passes: { ok: 1, failed: 0 },
    last: {
      ...{ ok: !error, error, endedAt: 1000, durationMs: 500 },
      daemon: {
        ...{ phase: 'member', problems: [], drift: [], lastBackupAt: 0, probes: [{ name: 'etcd', outcome: 'pass' }] },
        certificates: [
          expiring('/pki/ca.crt', 3000),
          expiring('/pki/apiserver.crt', 130),
          expiring('/pki/kubelet.crt', -1),
        ],
        ...daemon,
      },
    },
  });

const echo = { name: 'kube-apiserver', outcome: 'fail', causedBy: 'etcd' };

/** The daemon's state, and the one alert that it must fire within two hours. */
const CASES = [
  [{}],
  [{ probes: [{ name: 'etcd', outcome: 'warn' }, { name: 'etcd', outcome: 'fail' }, echo] }, 'NodebootProbeFailing'],
  [{ probes: [{ name: 'etcd', outcome: 'warn' }] }, 'NodebootProbeWarning'],
  [{ error: { code: 'CONFIG_INVALID' } }, 'NodebootPassFailing'],
  [{ certificates: [expiring('/admin.conf', 6)] }, 'NodebootCertificateExpiring'],
  [{ certificates: [expiring('/pki/front-proxy-ca.crt', 300)] }, 'NodebootCAExpiring'],
  [{ lastBackupAt: -3 * DAY_MS }, 'NodebootBackupOld'],
  [undefined, 'NodebootDaemonDown'],
];

test("promtool takes the daemon's metrics and the rules, and each rule fires on its own fault alone", async (t) => {
  for (const checked of [
    await promtool(['check', 'metrics'], { input: metricsOf({}) }),
    await promtool(['check', 'config', RULES.replace('alerts.yaml', 'prometheus.yaml')]),
  ])
    t.is(checked.exitCode, 0, checked.all);

  const tests = CASES.map(([state, alert]) => {
    const lines = state
      ? metricsOf(state)
          .split('\n')
          .filter((line) => /^\w/.test(line))
      : [];
    const samples = [...lines, `up{job="nodeboot"} ${state ? 1 : 0}`].map((line) => /^(.*) (\S+)$/.exec(line));
    const firing = alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [];
    return {
      interval: '1m',
      input_series: samples.map(([, series, value]) => ({ series, values: `${value}+0x120` })),
      promql_expr_test: [
        { expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: '2h', exp_samples: firing },
      ],
    };
  });
  const folder = mkdtempSync(`${tmpdir()}/nodeboot-alerts-`);
  t.teardown(() => rmSync(folder, { recursive: true }));
  writeFileSync(`${folder}/tests.yaml`, JSON.stringify({ rule_files: [RULES], tests }));
  const tested = await promtool(['test', 'rules', `${folder}/tests.yaml`]);
  t.is(tested.exitCode, 0, tested.all);
});
