// The rule of docs/settings.md: what is left out stays, except in the command that made the node.
import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import { settingsIn, succeed } from '../helpers/fake-upgrade.js';

const OPTIONS = '--node-label pool=web --kubelet-arg v=3 --reserve gke';
const SHOWN = ['--kubelet-arg v=3', '--node-label pool=web', '--reserve gke'];

const optionsOf = async (machine) =>
  (await machine.status()).options.map(({ name, value }) => `${name} ${value}`.trim()).sort();

test.serial('join takes away what it leaves out, and says so; the name stays', async (t) => {
  const { w1: worker } = await fakeCluster(t, 'w1');
  t.deepEqual((await succeed(worker, `join ${OPTIONS} --node-name w1`)).warnings, []);
  t.deepEqual(await optionsOf(worker), [...SHOWN, '--node-name w1'].sort());

  const warning = 'This run leaves out what the node had, and so takes it away: --kubelet-arg v, --reserve.';
  t.like(await succeed(worker, 'join --node-label pool=db --dry-run'), { warnings: [warning] });
  t.like(await succeed(worker, 'join --node-label pool=db'), { warnings: [warning], nodeName: 'w1' });
  t.deepEqual(await optionsOf(worker), ['--node-label pool=db']);
  t.notRegex(worker.read('/var/lib/kubelet/kubeadm-flags.env'), /--v=3/);
});

test.serial("init takes away the node's options, and keeps the cluster's", async (t) => {
  const { cp1: cp } = await fakeCluster(t);
  await succeed(cp, `init ${OPTIONS} --apiserver-cert-extra-sans more.example`);
  t.deepEqual(await optionsOf(cp), SHOWN);
  const { warnings } = await succeed(cp, 'init');
  t.regex(warnings.join(), /takes it away: --kubelet-arg v, --node-label pool, --reserve\.$/);
  t.deepEqual([await optionsOf(cp), settingsIn(await cp.api()).apiServer.certSANs], [[], ['more.example']]);
});

for (const line of [
  'join',
  'init phase certs all',
  'init phase upload-certs --upload-certs',
  'upgrade node',
  'upgrade apply 1.34.3 --yes',
  'certs renew all',
  'daemon pass',
]) {
  test.serial(`on a control plane that init made, '${line}' keeps the options`, async (t) => {
    const { cp1: cp } = await fakeCluster(t);
    await succeed(cp, `init ${OPTIONS}`);
    const flags = cp.read('/var/lib/kubelet/kubeadm-flags.env');
    t.notRegex((await succeed(cp, line)).warnings.join(), /takes it away/);
    t.deepEqual([await optionsOf(cp), cp.read('/var/lib/kubelet/kubeadm-flags.env')], [SHOWN, flags]);
  });
}

test.serial('status says where each option is from, and shows no secret', async (t) => {
  const { w1: worker } = await fakeCluster(t, 'w1');
  const Kubelet = { maxPods: 50, staticPodURLHeader: { 'X-Api-Key': ['hunter2hunter2'] } };
  worker.write({ '/etc/nodeboot/config.yaml': configText({ Kubelet, Nodeboot: { daemon: { drift: 'report' } } }) });
  await succeed(worker, 'join --node-label pool=web');
  const { stdout } = await worker.cli('nodeboot status');
  t.regex(stdout, /^ {2}--node-label pool=web +\(nodeboot join\)$/m);
  t.regex(stdout, /^ {2}KubeletConfiguration\.maxPods 50 +\(\/etc\/nodeboot\)$/m);
  t.regex(stdout, /^ {2}NodebootConfiguration\.daemon\.drift report +\(\/etc\/nodeboot\)$/m);
  t.regex(stdout, /X-Api-Key <redacted>/);
});
