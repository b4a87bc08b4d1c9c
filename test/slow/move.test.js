import test from 'ava';
import { argsOf, interrupt, said, succeed } from '../helpers/control-plane-lab.js';
import { eventually, getNode, removeHosts, startHost, startKubeadmControlPlane, untilReady } from '../helpers/lab.js';
import { reboot } from '../helpers/recovery-lab.js';

test.afterEach.always(removeHosts);

const MOVE = 'init --apiserver-advertise-address 10.77.0.30';

async function requireMoved(t, cp) {
  t.is(await cp.kubectl('get configmap marker -o name'), 'configmap/marker');
  const { members } = await succeed(cp, 'etcd status');
  t.deepEqual(members[0].peerURLs, ['https://10.77.0.30:2380']);
  t.is((await cp.attempt("grep -rlw '10\\.77\\.0\\.10' /etc/kubernetes /var/lib/kubelet/*.*")).stdout, '');
  t.notRegex(await cp.kubectl("get configmap -A -l '!nodeboot/revision' -o yaml"), /10\.77\.0\.10\b/);
  const endpoints = () => cp.kubectl('get endpoints kubernetes -o jsonpath={.subsets[*].addresses[*].ip}');
  await eventually('the Service to have the new address alone', async () => (await endpoints()) === cp.address);
  await eventually(
    'the Node to have it',
    async () => (await getNode(cp, cp.name)).status.addresses[0].address === cp.address,
  );
  await eventually('a healthy node', () => succeed(cp, 'status'));
}

test.serial("kubeadm's only control plane boots at a new address, and one command moves it", async (t) => {
  const before = await startKubeadmControlPlane('cp', 10, { initArgs: '--control-plane-endpoint 10.77.0.10' });
  await before.kubectl('create configmap marker');
  const cp = await before.readdress(30);
  await cp.reboot();
  await cp.sh('sysctl -qw net.ipv4.ip_forward=1');
  const { error } = (await cp.nodeboot('status')).json;
  t.true(error.hint.includes(MOVE));
  t.notRegex(error.hint, /reset/);
  t.log((await succeed(cp, MOVE)).timings.total);
  await requireMoved(t, cp);
});

test.serial('a control plane moves while it runs, though the move is killed, and its worker follows', async (t) => {
  const [before, w1] = [await startHost('cp', 10), await startHost('w1', 20)];
  const { joinCommand } = await succeed(before, 'init --node-ip 10.77.0.10 --node-label kept=yes');
  await succeed(w1, `join ${argsOf(joinCommand)}`);
  await before.kubectl('create configmap marker');
  const cp = await before.readdress(30);
  t.is((await interrupt(cp, MOVE, said('Starting the kubelet'))).exitCode, 137);
  const { warnings } = await succeed(cp, MOVE);
  t.regex(warnings.join(), /join command again, with 10\.77\.0\.30:6443/);
  t.false((await succeed(cp, MOVE)).changed);
  await succeed(w1, 'join 10.77.0.30:6443');
  await requireMoved(t, cp);
  t.is((await getNode(cp, 'cp')).metadata.labels.kept, 'yes');
  await reboot(w1);
  await untilReady(cp, w1);
  await cp.kubectl('-n kube-system rollout status daemonset/kube-proxy --timeout=120s');
});
