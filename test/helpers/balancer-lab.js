// A lab cluster with the local balancer, the faults of its control planes, and a worker's view of those.
import { copyFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { argsOf, succeed } from './control-plane-lab.js';
import { eventually, startHost, untilReady } from './lab.js';

export const LOCAL = 'https://127.0.0.1:7643';

export const knownTo = async (host) => JSON.parse(await host.read('/var/lib/nodeboot/api-servers.json')).listed;

export const serverOf = ({ address }) => `https://${address}:6443`;

export const untilKnown = (host, controlPlanes) =>
  eventually(
    `${host.name} to know the API servers`,
    async () => String(await knownTo(host)) === String(controlPlanes.map(serverOf).sort()),
  );

export const balancerLog = (host) => host.sh('journalctl -b -u nodeboot-balancer -o cat --no-pager');

/** cp1, cp2, cp3 and w1. */
export async function balancedCluster(initArgs = '') {
  const [cp1, cp2, cp3, w1] = [
    await startHost('cp1', 10),
    await startHost('cp2', 11),
    await startHost('cp3', 12),
    await startHost('w1', 20),
  ];
  const made = await succeed(cp1, `init --local-balancer --upload-certs ${initArgs}`);
  for (const host of [cp2, cp3]) await succeed(host, `join ${argsOf(made.controlPlaneJoinCommand)}`);
  await succeed(w1, `join ${argsOf(made.joinCommand)} --wait ready`);
  const controlPlanes = [cp1, cp2, cp3];
  for (const host of [...controlPlanes, w1]) await untilKnown(host, controlPlanes);
  return { cp1, cp2, cp3, w1, controlPlanes };
}

const ALL = "'^(kubelet|etcd|kube-(api|con|sch).*)$'";
const hang = (names) => ({ begin: `pkill -STOP ${names}`, end: `pkill -CONT ${names}` });
const dropAll = (hook) => `chain ${hook} { type filter hook ${hook} priority -500; ${hook[0]}ifname eth0 drop; }`;

/** Shell commands for a control plane. */
export const FAULTS = {
  drop: {
    begin: `nft 'table inet fault { ${dropAll('input')}; ${dropAll('output')}; }'`,
    end: 'nft delete table inet fault',
  },
  kill: { begin: `systemctl stop kubelet; pkill -KILL ${ALL}`, end: 'systemctl start kubelet' },
  hang: hang(ALL),
  'hang of the API server': hang('-x kube-apiserver'),
  'hang of etcd': hang('-x etcd'),
};

export async function untilWhole(controlPlanes) {
  for (const host of controlPlanes) {
    await eventually(
      `${host.name} to serve`,
      () => host.kubectl(`--server ${serverOf(host)} --request-timeout 3s get --raw /readyz`),
      240_000,
    );
    await untilReady(host, host);
  }
  // After lost packets, TCP may wait as long again before it tries a link between two members of etcd.
  const backOffs = (host) => host.sh("ss -Htni state established '( sport = 2380 or dport = 2380 )'");
  for (const host of controlPlanes)
    await eventually("etcd's links", async () => !(await backOffs(host)).includes('backoff'), 180_000);
}

// It asks ten times a second for the worker's Lease, and notes each answer: when it came, and the Lease's age.
const POLLER = `
const { appendFileSync } = require('node:fs');
const url = 'http://127.0.0.1:8001/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/' + process.argv[2];
setInterval(async () => {
  const lease = await fetch(url, { signal: AbortSignal.timeout(3000) }).then((reply) => reply.json()).catch(() => {});
  if (lease?.spec) appendFileSync('/run/answers', Date.now() + ' ' + (Date.now() - Date.parse(lease.spec.renewTime)) + '\\n');
}, 100);`;

/**
 * Starts a client on the worker whose connection leads through `server` to this control plane. It is `kubectl proxy`, so it
 * has client-go's one connection and its time limits. `stop` gives the longest time without an answer, and the Lease's greatest age.
 */
export async function startClient(worker, target, server = LOCAL) {
  const service = (name, command) => worker.sh(`systemd-run --quiet --collect --unit ${name} ${command}`);
  // A host with the executable has no Node.js.
  if ((await worker.attempt('command -v node')).exitCode !== 0)
    await copyFile(process.execPath, await worker.path('/usr/local/bin/node'));
  // A node keeps to one API server, so the others are out of its reach for a moment.
  const others = `ip daddr != { ${target.address}, 10.77.0.1 } oifname eth0 tcp dport 6443 reject with tcp reset`;
  await worker.sh(`nft 'table ip steer { chain output { type filter hook output priority 0; ${others}; }; }'`);
  await delay(2500);
  await eventually(`a connection to ${target.name}`, async () => {
    await worker.attempt('systemctl stop client');
    await service(
      'client',
      `kubectl --kubeconfig /etc/kubernetes/kubelet.conf --server ${server} --tls-server-name kubernetes proxy`,
    );
    return (await worker.sh('curl -s --retry 9 --retry-connrefused --retry-delay 1 127.0.0.1:8001/api')).includes(
      `${target.address}:`,
    );
  });
  await worker.sh('nft delete table ip steer; : >/run/answers');
  await worker.write('/srv/poller.cjs', POLLER);
  await service('poller', `node /srv/poller.cjs ${worker.name}`);
  const answers = async () =>
    (await worker.sh('cat /run/answers')).split('\n').map((line) => line.split(' ').map(Number));
  await eventually('answers', async () => (await answers()).length > 20);
  return {
    untilAnswered(afterMs = 1000) {
      const since = Date.now() + afterMs;
      return eventually('an answer', async () => (await answers()).filter(([time]) => time > since).length > 20);
    },
    async stop() {
      await worker.sh('systemctl stop poller client');
      const all = await answers();
      const gaps = all.slice(1).map(([time], index) => time - all[index][0]);
      return { gapMs: Math.max(...gaps), leaseAgeMs: Math.max(...all.map(([, age]) => age)) };
    },
  };
}
