// A control plane for hollow nodes, shared by their lab test and their benchmark.
import { setTimeout as delay } from 'node:timers/promises';
import { startHost } from './lab.js';

const args = (flags) => Object.entries(flags).map(([name, value]) => ({ name, value: String(value) }));

/** Made by real kubeadm, without add-ons, and with the controllers' rate limits raised. */
export async function startHollowControlPlane({ podSubnet, apiServer, files = {} } = {}) {
  const host = await startHost('cp', 10, { units: true });
  const version = await host.sh('kubeadm version -o short');
  // Without an election the controllers outlive a restart of the API server.
  const shared = { 'kube-api-qps': 500, 'kube-api-burst': 1000, 'leader-elect': false };
  const config = {
    apiVersion: 'kubeadm.k8s.io/v1beta4',
    kind: 'ClusterConfiguration',
    kubernetesVersion: version,
    networking: { podSubnet },
    apiServer,
    controllerManager: { extraArgs: args(shared) },
    scheduler: { extraArgs: args(shared) },
  };
  for (const [path, text] of Object.entries({ ...files, '/root/kubeadm.yaml': JSON.stringify(config) }))
    await host.write(path, text);
  await host.sh('sysctl -qw net.ipv4.ip_forward=1');
  await host.sh('kubeadm init --config /root/kubeadm.yaml --skip-phases addon');
  const command = await host.sh('kubeadm token create --print-join-command');
  return { ...host, joinArgs: command.replace(/^kubeadm join /, '').trim() };
}

/** Starts `nodeboot hollow ARGS -o json` in a host, and leaves it running. */
export async function launchHollow(host, args) {
  const running = host.attempt(`echo "pid $$" >&2; exec nodeboot hollow ${args} -o json`);
  let log = '';
  running.stderr.on('data', (chunk) => (log += chunk));
  /** Waits for a line of progress. */
  async function until(pattern) {
    while (!pattern.test(log)) {
      if (running.exitCode !== null) throw new Error(`nodeboot hollow has ended:\n${log}${(await running).stdout}`);
      await delay(50);
    }
    return pattern.exec(log);
  }
  const [, pid] = await until(/pid (\d+)\n/);
  return {
    pid,
    until,
    async stop(signal) {
      await host.sh(`kill -${signal} ${pid}`);
      const result = await running;
      return { exitCode: result.exitCode, json: JSON.parse(result.stdout) };
    },
  };
}

/** How many hollow nodes are Ready, by the API server's word. */
export async function countReady(host) {
  const table = await host.kubectl('get nodes -l nodeboot/hollow --no-headers');
  return table.split('\n').filter((line) => /^\S+\s+Ready\b/.test(line)).length;
}
