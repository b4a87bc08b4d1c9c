// `npm run bench`: nodeboot's executable and kubeadm in turn on fresh lab hosts. docs/performance.md has the method.
// Usage: join.js [--rounds N] [--only join,stock,outage,init,control-plane,root,restart,upgrade] [-o json]
import { cpus, loadavg } from 'node:os';
import { parseArgs } from 'node:util';
import { removeHosts } from '../../test/helpers/lab.js';
import { median } from './measure.js';
import { SCENARIOS } from './scenarios.js';

const { values: options } = parseArgs({
  options: {
    rounds: { type: 'string', default: '7' },
    only: { type: 'string', default: Object.keys(SCENARIOS).join(',') },
    output: { type: 'string', short: 'o', default: 'text' },
  },
});

const INSTALL_MEMORY_MIB = 150;

/** Each measure is a series of nodeboot's, the series or limit that it is held against, and the highest ratio that will do. */
const MEASURES = [
  ['Join to Ready, fresh host (ms)', 'fresh', 'kubeadm', 0.8],
  ['Baked host, from its config to Ready (ms)', 'baked', 'kubeadm', 0.7],
  ['The lower bound: kubelet start to Ready (ms)', 'floor', 'kubeadm'],
  ['Init until it returns (ms)', 'init', 'kubeadmInit', 0.6],
  ['Its lower bound: kubelet start to healthy (ms)', 'initFloor', 'kubeadmInit'],
  ['Join of a control plane until it returns (ms)', 'controlPlane', 'kubeadmControlPlane', 0.5],
  ["status on a control plane, against kubeadm's join (ms)", 'status', 'kubeadm', 0.5],
  ['API server back, to Ready (ms)', 'outage', 'kubeadmOutage', 0.5],
  ["A re-run, against kubeadm's join (ms)", 'rerun', 'kubeadm', 0.5],
  ['Peak memory of a join (MiB)', 'memory', 'kubeadmMemory', 1.25],
  ['Stock host to Ready (ms)', 'install', 'script', 0.6],
  ['Stock host to Ready, 1 Gbit/s (ms)', 'installThrottled', 'scriptThrottled', 0.6],
  ["The same with nodeboot's own download (ms)", 'download', 'script'],
  ["The same with nodeboot's own download, 1 Gbit/s (ms)", 'downloadThrottled', 'scriptThrottled'],
  ['Peak memory of join --install, against its limit (MiB)', 'installMemory', INSTALL_MEMORY_MIB, 1],
  ['The same with 1.5 GiB more to download (MiB)', 'paddedMemory', INSTALL_MEMORY_MIB, 1],
  ['The same for bundle (MiB)', 'bundleMemory', INSTALL_MEMORY_MIB, 1],
  ['The same for init --bundle (MiB)', 'unbundleMemory', INSTALL_MEMORY_MIB, 1],
  ['join --root, against an empty Node.js (ms)', 'root', 'emptyNode', 5],
  ['Upgrade until it returns (ms)', 'upgrade', 'kubeadmUpgrade', 0.25],
  ["The API server's outage in an upgrade (ms)", 'upgradeOutage', 'kubeadmUpgradeOutage', 0.25],
  ['Outage for one flag, against the kubelet (ms)', 'flag', 'kubeletFlag', 0.25],
  ['Outage for certs renew, against the kubelet (ms)', 'renewal', 'kubeletRenewal', 0.25],
];

const samples = {};
const steps = {};

function record(series, value, timings = {}) {
  const rounded = Number(value.toFixed(value < 200 ? 1 : 0));
  (samples[series] ??= []).push(rounded);
  for (const [step, ms] of Object.entries(timings)) ((steps[series] ??= {})[step] ??= []).push(ms);
  if (!['root', 'emptyNode'].includes(series)) console.error(`${series}: ${rounded}`);
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

const machine = { cpu: cpus()[0].model, cores: cpus().length, node: process.version, loadAtStart: loadavg()[0] };
for (const name of options.only.split(',')) {
  if (!SCENARIOS[name]) throw new Error(`--only takes ${Object.keys(SCENARIOS).join(', ')}; found ${name}`);
  try {
    await SCENARIOS[name](Number(options.rounds), record);
  } finally {
    await removeHosts();
  }
}

const measures = MEASURES.filter(([, own, other]) => samples[own] && (typeof other === 'number' || samples[other])).map(
  ([measure, own, other, target]) => {
    // A limit holds for every run.
    const [nodeboot, reference] =
      typeof other === 'number' ? [Math.max(...samples[own]), other] : [median(samples[own]), median(samples[other])];
    const ratio = Number((nodeboot / reference).toFixed(2));
    return { measure, nodeboot, reference, ratio, ...(target && { target, met: nodeboot / reference <= target }) };
  },
);
if (options.output === 'json') {
  const medianSteps = mapValues(steps, (series) => mapValues(series, median));
  console.log(JSON.stringify({ machine, measures, steps: medianSteps, samples }, undefined, 2));
} else {
  console.table(measures);
}
