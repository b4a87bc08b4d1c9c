// How long the daemon takes to set the routes to 1,000 nodes, and what one more costs: `npm run bench:routes`.
import { removeHosts } from '../../test/helpers/lab.js';
import { withoutNetwork } from '../../test/helpers/network-lab.js';
import { check } from './check.js';
import { benchHost, median } from './measure.js';

const ROUNDS = 5;
const ADDED = 20;

/** In another subnet, so each takes three entries. The images make it as large as a real Node. */
function nodeOf(number) {
  const [high, low] = [number >> 8, number & 255];
  const names = (index) => [`registry.example/image-${index}@sha256:${'0'.repeat(64)}`];
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: `n${number}` },
    spec: { podCIDR: `10.${129 + high}.${low}.0/24`, podCIDRs: [`10.${129 + high}.${low}.0/24`] },
    status: {
      addresses: [{ type: 'InternalIP', address: `10.78.${high}.${low}` }],
      images: Array.from({ length: 50 }, (_, index) => ({ names: names(index), sizeBytes: 1 })),
    },
  };
}

const cp = await withoutNetwork(await benchHost('cp', 10, { images: '*' }));
const create = (from, to) => {
  const items = Array.from({ length: to - from }, (_, index) => nodeOf(from + index));
  return cp.kubectl('create --validate=false -f -', {
    input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  });
};
const untilRoutes = (count) => `until [ $(grep -c nodeboot /proc/net/route) -ge ${count} ]; do sleep 0.02; done`;

/** From the start of the process, on a host that has no route, as after a boot. */
async function timeAll(count) {
  const script = `ip link del nodeboot.1; began=$(date +%s%3N); nodeboot daemon network 2>/dev/null & ${untilRoutes(count)};
    echo $(($(date +%s%3N) - began)); kill $!; wait`;
  return Number(await cp.sh(script));
}

/** The processor time of the process and its children for one more Node, between two full comparisons. */
async function costOfOne(count) {
  await cp.sh(`nodeboot daemon network >/dev/null 2>&1 & echo $! >/run/pid; ${untilRoutes(count)}; sleep 2`);
  const used = async () =>
    Number(await cp.sh("awk '{ print ($14 + $15 + $16 + $17) * 10 }' /proc/$(cat /run/pid)/stat"));
  const before = await used();
  for (let added = count; added < count + ADDED; added++) await create(added, added + 1);
  await cp.sh(untilRoutes(count + ADDED));
  const ms = ((await used()) - before) / ADDED;
  const mib =
    Number(await cp.sh("awk '/VmRSS/ { print $2 }' /proc/$(cat /run/pid)/status; kill $(cat /run/pid)")) / 1024;
  return { ms, mib: Math.round(mib) };
}

try {
  await cp.sh('nodeboot init --pod-network builtin --pod-network-cidr 10.128.0.0/12 --wait ready');
  // The controllers would spend the machine on Nodes that have no kubelet.
  await cp.sh('systemctl stop nodeboot; rm /etc/kubernetes/manifests/kube-controller-manager.yaml; sleep 5');
  await create(0, 10);
  const few = await costOfOne(10);
  await create(10 + ADDED, 1000);
  const times = [];
  for (let round = 0; round < ROUNDS; round++) times.push(await timeAll(1000));
  const many = await costOfOne(1000);
  check('Routes to 1,000 nodes', `${median(times)} ms (${times.join(', ')})`, median(times) <= 2000);
  check('One more node', `${few.ms} ms of processor beside 10, and ${many.ms} beside 1,000`, many.ms <= 2 * few.ms);
  console.log(`Resident: ${few.mib} MiB with 30 nodes, and ${many.mib} with 1,020`);
} finally {
  await removeHosts();
}
