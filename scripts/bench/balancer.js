// `npm run bench:balancer [-- ROUNDS]`: the local balancer beside HAProxy. docs/performance.md gives the method.
import { setTimeout as delay } from 'node:timers/promises';
import { FAULTS, LOCAL, balancedCluster, serverOf, startClient, untilWhole } from '../../test/helpers/balancer-lab.js';
import { BALANCER, startBalancer } from '../../test/helpers/control-plane-lab.js';
import { removeHosts } from '../../test/helpers/lab.js';
import { median } from './measure.js';

const rounds = Number(process.argv[2] ?? 3);
const WAYS = { local: LOCAL, haproxy: `https://${BALANCER}` };

// On the worker. The ways take turns, each on a connection of its own that stays open.
const REQUESTS = `
const [{ readFileSync }, { Agent, get }] = [require('node:fs'), require('node:https')];
const [count, path, ...servers] = process.argv.slice(2);
const pem = readFileSync('/var/lib/kubelet/pki/kubelet-client-current.pem');
const agent = new Agent({ keepAlive: true, cert: pem, key: pem, ca: readFileSync('/etc/kubernetes/pki/ca.crt'), servername: 'kubernetes' });
const fetchAll = (url) => new Promise((resolve) => get(url, { agent }, (reply) => {
  let bytes = 0;
  reply.on('data', (part) => (bytes += part.length)).on('end', () => resolve(bytes));
}));
(async () => {
  const samples = servers.map(() => []);
  for (let round = 0; round < count; round++)
    for (const [index, server] of servers.entries()) {
      const start = performance.now();
      const bytes = await fetchAll(server + path);
      samples[index].push([performance.now() - start, bytes]);
    }
  console.log(JSON.stringify(samples));
  agent.destroy();
})();`;

async function measureCost({ cp1, w1 }) {
  await startBalancer(cp1);
  await (await startClient(w1, cp1)).stop();
  await w1.write('/srv/requests.cjs', REQUESTS);
  const ways = { direct: serverOf(cp1), ...WAYS };
  const sample = async (count, path) =>
    JSON.parse(await w1.sh(`node /srv/requests.cjs ${count} ${path} ${Object.values(ways).join(' ')}`));
  const pid = await w1.sh('systemctl show -P MainPID nodeboot-balancer');
  const memory = async () =>
    (await w1.sh(`grep -E '^(Rss|Anonymous):' /proc/${pid}/smaps_rollup`)).replaceAll(/\s+/g, ' ');
  const cpuMs = async () =>
    Number(await w1.sh(`cat /proc/${pid}/task/*/schedstat | awk '{ sum += $1 } END { print sum / 1e6 }'`));
  const before = await cpuMs();
  await delay(60_000);
  console.log(`at rest: ${await memory()}, ${(((await cpuMs()) - before) / 600).toFixed(2)} % of a core`);
  const [small, large] = [await sample(3000, '/livez/ping'), await sample(300, '/openapi/v2')];
  Object.keys(ways).forEach((way, index) => {
    const times = small[index].map(([ms]) => ms).sort((a, b) => a - b);
    const rate = median(large[index].map(([ms, bytes]) => bytes / 2 ** 20 / (ms / 1000)));
    console.log(
      `${way}: ${median(times).toFixed(2)} ms a request, ${times[Math.floor(times.length * 0.99)].toFixed(2)} at the 99th percentile, ${Math.round(rate)} MiB/s`,
    );
  });
  console.log(`after that: ${await memory()}`);
}

async function measureGaps({ controlPlanes, w1 }) {
  await startBalancer(...controlPlanes);
  for (const [name, { begin, end }] of Object.entries(FAULTS))
    for (const [way, server] of Object.entries(WAYS)) {
      const gaps = [];
      // HAProxy's gap follows from its settings, which one round shows.
      for (let round = 0; round < (way === 'local' ? rounds : 1); round++) {
        const victim = controlPlanes[round % controlPlanes.length];
        const client = await startClient(w1, victim, server);
        await victim.sh(begin);
        await client.untilAnswered();
        gaps.push((await client.stop()).gapMs);
        await victim.sh(end);
        await untilWhole(controlPlanes);
      }
      console.log(`${name}, ${way}: ${gaps.join(', ')} ms without an answer`);
    }
}

try {
  const cluster = await balancedCluster();
  await measureCost(cluster);
  await measureGaps(cluster);
} finally {
  await removeHosts();
}
