import { EventEmitter, once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { argsOf, succeed } from '../../test/helpers/control-plane-lab.js';
import { findDeb } from '../../test/helpers/image.js';
import { startHost, startKubeadmControlPlane } from '../../test/helpers/lab.js';

// Every host of a benchmark gets the package that users are told to install.
process.env.NODEBOOT ??= await findDeb();

const GNU_TIME = '/usr/bin/time';

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The tools in a different order each round, so that neither always follows the other. */
export const inTurn = (tools, round) => tools.map((_, index) => tools[(index + round) % tools.length]);

/** Tools that give runs which were taken on the way, by their round. */
export const replay = (runs) =>
  Object.fromEntries(Object.entries(runs).map(([name, all]) => [name, (round) => all[round]]));

export function addGnuTime(host) {
  if (!existsSync(GNU_TIME)) throw new Error('The benchmark needs GNU time: apt-get install time');
  return host.write(GNU_TIME, readFileSync(GNU_TIME), 0o755);
}

/** A fresh host as the Kubernetes packages leave it, or a stock one, at rest. */
export async function benchHost(name, octet, { bake = false, images = ['pause', 'kube-proxy'], version, stock } = {}) {
  const host = await startHost(name, octet, { images, version, stock, units: !stock });
  await addGnuTime(host);
  // kubeadm refuses to run without this.
  if (!stock) await host.sh('sysctl -qw net.ipv4.ip_forward=1');
  if (bake) {
    await host.sh('nodeboot bake');
    await host.reboot();
  }
  await host.sh('sync');
  await delay(1500);
  return host;
}

/** Runs a command on a host. The times are taken there, by the clock that all hosts share with this process. */
export async function timed(host, command) {
  const now = 'date +%s%3N >&2';
  const { stdout, stderr } = await host.attempt(`set -e; ${now}; ${GNU_TIME} -f %M ${command}; ${now}`, {
    reject: true,
  });
  const lines = stderr.split('\n').map(Number);
  const timings = stdout.startsWith('{') && command.endsWith('-o json') ? JSON.parse(stdout).timings : {};
  return { start: lines[0], end: lines.at(-1), peakMib: lines.at(-2) / 1024, timings };
}

/** The same for a shell's lines, whose output is dropped. */
export const timedScript = async (host, ...lines) => {
  await host.write(
    '/run/bench.sh',
    `set -eo pipefail\nexport KUBECONFIG=/etc/kubernetes/admin.conf\n${lines.join('\n')}\n`,
  );
  return timed(host, 'bash /run/bench.sh >/dev/null');
};

export const ETCDCTL = `etcdctl --command-timeout 5m ${['cacert ca.crt', 'cert peer.crt', 'key peer.key']
  .map((pair) => `--${pair.replace(' ', ' /etc/kubernetes/pki/etcd/')}`)
  .join(' ')}`;

/** Ends when the three components pass their probes. */
export const UNTIL_HEALTHY = `until curl -fsk --fail-early ${['6443/readyz', '10257/healthz', '10259/livez']
  .map((path) => `https://127.0.0.1:${path}`)
  .join(' ')}; do sleep 0.1; done`;

/** A control plane of nodeboot's whose pods have all started. */
export async function settledControlPlane(args = '') {
  const cp = await benchHost('cp', 10, { images: '*' });
  const { joinCommand } = await succeed(cp, `init ${args}`);
  await cp.kubectl('-n kube-system rollout status deployment/coredns --timeout=180s');
  await delay(5000);
  return { ...cp, joinArgs: argsOf(joinCommand) };
}

/** Runs `work` with a control plane of kubeadm's that has settled, and a watch on its Nodes. */
export async function withCluster(work) {
  const cp = await startKubeadmControlPlane('cp', 10);
  await addGnuTime(cp);
  await cp.kubectl('-n kube-system rollout status deployment/coredns --timeout=180s');
  const nodes = watchNodes(cp);
  try {
    await work(cp, nodes);
  } finally {
    nodes.stop();
  }
}

/** One watch on the API server. `nextReady` gives the time at which it next shows a Node as Ready. */
export function watchNodes(cp) {
  const events = new EventEmitter();
  const watch = cp.attempt(
    "exec kubectl --kubeconfig /etc/kubernetes/admin.conf get --raw '/api/v1/nodes?watch=true'",
    { buffer: false },
  );
  createInterface(watch.stdout).on('line', (line) => {
    const { type, object } = JSON.parse(line);
    const ready = object.status?.conditions?.some(
      (condition) => condition.type === 'Ready' && condition.status === 'True',
    );
    if (ready && type !== 'DELETED') events.emit(object.metadata.name, Date.now());
  });
  return {
    nextReady: async (name) => (await once(events, name, { signal: AbortSignal.timeout(120_000) }))[0],
    stop: () => watch.kill(),
  };
}
