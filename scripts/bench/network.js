// From the start of init until a pod on a joined worker reads from a Service by name.
import { readFileSync } from 'node:fs';
import { argsOf } from '../../test/helpers/control-plane-lab.js';
import { removeHosts } from '../../test/helpers/lab.js';
import { manifestOf, readerPod, webObjects, withoutNetwork } from '../../test/helpers/network-lab.js';
import { benchHost } from './measure.js';

const LAB_CONFIG = readFileSync(new URL('../lab/cni.conflist', import.meta.url), 'utf8');

/** No add-on can be quicker: it has no pod, its routes are there from the start, and it waits only for kube-proxy. */
async function addIdealNetwork(hosts) {
  for (const [index, host] of hosts.entries()) {
    await host.write('/run/cni.conflist', LAB_CONFIG.replace('@SUBNET@', `10.244.${index}.0/24`));
    await host.sh(`ip route add 10.244.${1 - index}.0/24 via ${hosts[1 - index].address}`);
  }
  const answers = 'pgrep -x kube-proxy >/dev/null && curl -sk --connect-timeout 0.1 https://10.96.0.1/livez';
  for (const host of hosts)
    void host.attempt(`until ${answers}; do sleep 0.1; done; cp /run/cni.conflist /etc/cni/net.d/10-ideal.conflist`);
}

const TOOLS = {
  nodeboot: { init: 'nodeboot init --pod-network builtin' },
  kubeadm: {
    init: 'kubeadm init --pod-network-cidr 10.244.0.0/16 --kubernetes-version "$(kubeadm version -o short)"',
    prepare: addIdealNetwork,
  },
};

async function measure(tool) {
  await removeHosts();
  const cp = await withoutNetwork(await benchHost('cp', 10, { images: '*' }));
  const worker = await withoutNetwork(
    await benchHost('w1', 11, { images: ['pause', 'kube-proxy', 'coredns', 'busybox'] }),
  );
  await TOOLS[tool].prepare?.([cp, worker]);

  const began = Date.now();
  const printed = await cp.sh(TOOLS[tool].init);
  const times = { init: Date.now() - began };
  const joinArgs = argsOf(/(kubeadm|nodeboot) join .*/.exec(printed.replaceAll('\\\n', ''))[0]);
  await Promise.all([
    worker.sh(`${tool} join ${joinArgs}`).then(() => (times.joined = Date.now() - began)),
    cp.kubectl('create -f -', { input: manifestOf(...webObjects('cp'), readerPod('reader', 'w1')) }),
  ]);
  // The runtime notes the time of each line, so looking for it need not be frequent.
  const line = await worker.sh(
    'for _ in $(seq 180); do grep -hs hello /var/log/pods/default_reader_*/main/*.log && exit; sleep 1; done; exit 1',
  );
  return { timings: times, ms: Date.parse(line.split(' ')[0]) - began };
}

export const networkScenario = (race) =>
  race(
    '`init --pod-network builtin` and `join`, to a Service that answers by name',
    { own: () => measure('nodeboot'), peer: () => measure('kubeadm') },
    { against: 'kubeadm and an ideal add-on', target: 0.6, maxRounds: 5 },
  );
