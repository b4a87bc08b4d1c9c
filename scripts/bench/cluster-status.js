// `status --cluster` beside kubectl, over 1,000 hollow nodes. Usage: npm run bench:status
import { readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { setTimeout as delay } from 'node:timers/promises';
import { launchHollow, startHollowControlPlane } from '../../test/helpers/hollow-lab.js';
import { eventually, lab, removeHosts } from '../../test/helpers/lab.js';
import { check } from './check.js';
import { EXECUTABLE, inTurn, median, timed } from './measure.js';

const [NODES, ROUNDS] = [1000, 9];
const KUBECONFIG = '--kubeconfig /etc/kubernetes/admin.conf';
// The control plane has no daemon, so the command exits 7.
const TOOLS = {
  'kubectl get nodes -o json': `kubectl ${KUBECONFIG} get nodes -o json`,
  'status --cluster': `nodeboot status --cluster ${KUBECONFIG}`,
  'status --cluster -o json': `nodeboot status --cluster ${KUBECONFIG} -o json`,
};

console.log(`${cpus().length} cores of ${cpus()[0].model}, Node.js ${process.version}`);
try {
  const cp = await startHollowControlPlane();
  await lab(['install', cp.name], { env: { NODEBOOT: EXECUTABLE } });
  await cp.write('/usr/bin/time', readFileSync('/usr/bin/time'), 0o755);
  await (await launchHollow(cp, `${cp.joinArgs} --nodes ${NODES} --timeout 15m`)).until(/Running until/);
  const countHealthy = async () =>
    (await cp.nodeboot(`status --cluster ${KUBECONFIG}`)).json.nodes.filter(({ health }) => health === 'healthy')
      .length;
  await eventually('every status', async () => (await countHealthy()) === NODES);
  await delay(20_000);

  const runs = Object.fromEntries(Object.keys(TOOLS).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++)
    for (const name of inTurn(Object.keys(TOOLS), round))
      runs[name].push(await timed(cp, `sh -c '${TOOLS[name]} >/dev/null 2>&1 || [ $? = 7 ]'`));
  const msOf = (name) => median(runs[name].map(({ start, end }) => end - start));
  const [peer] = Object.keys(TOOLS);
  for (const name of Object.keys(TOOLS)) {
    const [ratio, mib] = [msOf(name) / msOf(peer), median(runs[name].map(({ peakMib }) => peakMib))];
    check(name, `${msOf(name)} ms, ${ratio.toFixed(2)} of kubectl's, ${Math.round(mib)} MiB`, ratio <= 1);
  }
} finally {
  await removeHosts();
}
