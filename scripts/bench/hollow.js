// Large fleets of hollow nodes against a lab control plane. Usage: npm run bench:hollow [-- token | kubeconfig]
import { cpus } from 'node:os';
import { setTimeout as delay } from 'node:timers/promises';
import { countReady, launchHollow, startHollowControlPlane } from '../../test/helpers/hollow-lab.js';
import { create, deploymentOf, jobOf } from '../../test/helpers/hollow-workloads.js';
import { eventually, removeHosts } from '../../test/helpers/lab.js';
import { check } from './check.js';
import './measure.js';

const MAX_MIB = 500;

const note = (what, value) => console.log(`       ${what}: ${value}`);
const seconds = (ms) => (ms === undefined ? 'not reached' : `${(ms / 1000).toFixed(1)} s`);
const errorsOf = ({ api }) =>
  api.errors.map(({ request, cause, count }) => `${count} ${request} ${cause}`).join(', ') || 'none';

async function timed(what, work) {
  const started = performance.now();
  await work();
  check(what, seconds(performance.now() - started), true);
}

/** Milliseconds of processor time so far, for nodeboot and each part of the control plane. */
async function cpuTimes(cp, fleet) {
  const times = {};
  for (const line of (await cp.attempt('cat /proc/[0-9]*/stat')).stdout.split('\n')) {
    const [, pid, name, rest] = /^(\d+) \((.*)\) (.*)$/.exec(line);
    const [user, system] = rest.split(' ').slice(11, 13).map(Number);
    if (pid === fleet?.pid) times.nodeboot = (user + system) * 10;
    else if (/^(kube-|etcd)/.test(name)) times[name] = (user + system) * 10;
  }
  return times;
}

const spent = (before, after) =>
  Object.entries(after)
    .map(([name, ms]) => `${name} ${seconds(ms - (before[name] ?? 0))}`)
    .join(', ');

async function token() {
  const nodes = 1000;
  const cp = await startHollowControlPlane();
  const before = await cpuTimes(cp);
  const fleet = await launchHollow(cp, `${cp.joinArgs} --nodes ${nodes}`);
  await fleet.until(/nodes are Ready/);
  note('processor time until Ready', spent(before, await cpuTimes(cp, fleet)));
  await delay(300_000);
  const ready = await countReady(cp);
  check('Ready 5 minutes later', ready, ready === nodes);
  await workloads(cp);

  const { json } = await fleet.stop('INT');
  note('all Ready', seconds(json.timings.ready));
  note('all schedulable', seconds(json.timings.schedulable));
  for (const [stage, { p50, p99 }] of Object.entries(json.stages)) note(stage, `p50 ${p50} ms, p99 ${p99} ms`);
  note('API errors', errorsOf(json));
  check('lapses', json.nodes.lapses, json.nodes.lapses === 0);
  check('peak memory', `${json.process.peakMemoryMiB} MiB`, json.process.peakMemoryMiB < MAX_MIB);
  await timed('hollow clean', () => cp.sh(json.cleanup.command));
}

async function workloads(cp) {
  const pods = async (selectors = '') =>
    (await cp.kubectl(`get pods -l app=web --no-headers -o wide ${selectors}`)).split('\n').filter(Boolean);
  const available = () => cp.kubectl('rollout status deployment/web --timeout 5m');
  await timed('2,000 replicas available', () => create(cp, deploymentOf('web', 2000)).then(available));
  const [node] = /hollow-\d+/.exec((await pods())[0]);
  await timed(`drain of ${node}`, () => cp.kubectl(`drain ${node} --timeout 2m`).then(available));
  const left = await pods(`--field-selector spec.nodeName=${node}`);
  check('pods left on it', left.length, left.length === 0);
  await timed('scaled to zero', async () => {
    await cp.kubectl('scale deployment/web --replicas 0');
    await eventually('the pods to go', () => delay(2000).then(async () => (await pods()).length === 0), 300_000);
  });
  await timed('Job of 200 pods complete', async () => {
    await create(cp, jobOf('batch', 200));
    await cp.kubectl('wait job/batch --for condition=Complete --timeout 5m');
  });
}

async function kubeconfig() {
  const cp = await startHollowControlPlane();
  const perNode = [];
  for (const nodes of [500, 5000]) {
    const started = performance.now();
    const fleet = await launchHollow(
      cp,
      `--kubeconfig /etc/kubernetes/admin.conf --nodes ${nodes} --name-prefix n${nodes}`,
    );
    await fleet.until(/nodes are Ready/);
    const elapsed = performance.now() - started;
    const joined = await cpuTimes(cp, fleet);
    await delay(60_000);
    const held = await cpuTimes(cp, fleet);
    const ready = await countReady(cp);
    const { json } = await fleet.stop('INT');
    const { peakMemoryMiB } = json.process;

    check(`${nodes} nodes Ready`, seconds(elapsed), elapsed < 60_000);
    check('Ready a minute later', ready, ready === nodes);
    check('peak memory', `${peakMemoryMiB} MiB`, peakMemoryMiB < MAX_MIB);
    note('schedulable', `${json.nodes.schedulable}; all: ${seconds(json.timings.schedulable)}`);
    note("nodeboot's processor time until Ready", seconds(joined.nodeboot));
    note('processor time in the next minute', spent(joined, held));
    note('API errors', errorsOf(json));
    for (const warning of json.warnings) note('warning', warning);
    perNode.push({ memory: peakMemoryMiB / nodes, CPU: held.nodeboot / nodes });
  }
  for (const measure of ['memory', 'CPU']) {
    const ratio = perNode.at(-1)[measure] / perNode[0][measure];
    check(`${measure} for each node, at 5,000 against 500`, ratio.toFixed(2), ratio <= 1);
  }
}

const RUNS = { token, kubeconfig };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(RUNS);
if (!chosen.every((name) => Object.hasOwn(RUNS, name))) throw new Error('Expected "token" or "kubeconfig"');

console.log(`${cpus().length} cores of ${cpus()[0].model}, Node.js ${process.version}`);
try {
  for (const name of chosen) {
    console.log(`\nBy ${name}`);
    await RUNS[name]();
  }
} finally {
  await removeHosts();
}
