// A healthy cluster must pass `status` whatever its workloads do.
import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { untilHealthy } from '../helpers/breakages.js';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { labHost, removeHosts, startHost } from '../helpers/lab.js';
import { startDaemon, writeDaemonUnit } from '../helpers/recovery-lab.js';

const LOAD_MS = 600_000;
const [cp, w1] = [labHost('cp', 10), labHost('w1', 11)];

test.after.always(removeHosts);

const sh = (script) => ({ command: ['sh', '-c', script] });
const mounting = (source) => [
  { volumeMounts: [{ name: 'v', mountPath: '/v' }] },
  { volumes: [{ name: 'v', ...source }] },
];

/** The fields of a container, and of its pod. */
const WORKLOADS = {
  sound: [{}],
  busy: [{ ...sh('while :; do :; done'), resources: { requests: { cpu: '100m' } } }],
  job: [sh('exit 0'), { restartPolicy: 'Never' }],
  crashing: [sh('echo no space left on device; exit 1')],
  'bad-image': [{ image: '127.0.0.1:1/none:1' }],
  'bad-command': [{ command: ['nonesuch'] }],
  'bad-probe': [{ livenessProbe: { exec: { command: ['false'] }, periodSeconds: 2, failureThreshold: 1 } }],
  'bad-hook': [{ lifecycle: { postStart: { exec: { command: ['false'] } } } }],
  'no-config': mounting({ configMap: { name: 'none' } }),
  'no-path': mounting({ hostPath: { path: '/none', type: 'Directory' } }),
  'no-secret': [{ envFrom: [{ secretRef: { name: 'none' } }] }],
  'no-handler': [{}, { runtimeClassName: 'none' }],
  'tiny-limit': [{ resources: { limits: { memory: '100Ki' } } }],
  'bad-sysctl': [{}, { securityContext: { sysctls: [{ name: 'net.ipv4.ip_local_port_range', value: '9 1' }] } }],
};

function podOf(kind, nodeName, round) {
  const [container, spec] = WORKLOADS[kind];
  const main = { name: 'main', image: 'lab.invalid/busybox:1', ...sh('sleep 9999'), ...container };
  return {
    ...{
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: `${kind}-${nodeName}-${round}`, labels: { round: String(round) } },
    },
    spec: { nodeName, terminationGracePeriodSeconds: 1, containers: [main], ...spec },
  };
}

const create = (items) =>
  cp.kubectl('create -f -', { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });

test('a control plane and a worker pass for ten minutes while pods come, fail and go', async (t) => {
  for (const host of [await startHost('cp', 10), await startHost('w1', 11)]) {
    await host.write(
      '/etc/nodeboot/config.yaml',
      'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\ndaemon: {interval: 1m}\n',
    );
    await writeDaemonUnit(host);
  }
  await succeed(w1, `join ${argsOf((await succeed(cp, 'init')).joinCommand)} --wait ready`);
  for (const host of [cp, w1]) await startDaemon(host).then(() => untilHealthy(host));
  const kinds = Object.keys(WORKLOADS);
  await create([{ apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name: 'none' }, handler: 'none' }]);
  await create([podOf('busy', 'cp', 'lasting'), ...kinds.map((kind) => podOf(kind, 'w1', 'lasting'))]);

  const end = Date.now() + LOAD_MS;
  let rounds = 0;
  async function churn() {
    for (; Date.now() < end; rounds++) {
      await create(['cp', 'w1'].map((node, index) => podOf(kinds[(rounds + 5 * index) % kinds.length], node, rounds)));
      // Some go while they are still being set up.
      const going = [rounds - 6, ...(rounds % 3 ? [] : [rounds])].filter((round) => round >= 0);
      if (going.length > 0) await cp.kubectl(`delete pods --wait=false -l 'round in (${going})'`);
      await delay(3000);
    }
  }
  const results = [];
  async function look(host) {
    for (; Date.now() < end; await delay(2000)) results.push((await host.nodeboot('status')).json);
  }
  await Promise.all([churn(), look(cp), look(w1)]);

  const times = results.map(({ timings }) => timings.total).toSorted((a, b) => a - b);
  const warned = results.filter(({ warnings }) => warnings.length > 0);
  t.log(
    `${2 * rounds} pods; ${results.length} runs, ${warned.length} with warnings; median ${times[times.length >> 1]} ms, at most ${times.at(-1)} ms`,
  );
  t.log([...new Set(warned.flatMap(({ warnings }) => warnings))].join('\n'));
  t.deepEqual(
    results.flatMap(({ problems }) => problems),
    [],
  );
});
