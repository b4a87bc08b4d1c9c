// The rule of docs/settings.md: what is left out stays, except in the command that made the node.
import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import { BACKUP, lose, withBackup } from '../helpers/fake-recovery.js';
import { resultOf, settingsIn, succeed } from '../helpers/fake-upgrade.js';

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

const PATCH = { '/patches/kubeletconfiguration.yaml': 'maxPods: 77' };
const isPatched = (machine) => machine.read('/var/lib/kubelet/config.yaml').includes('maxPods: 77');

test.serial("what the node's data or access depends on stays, until --unset names it", async (t) => {
  const { w1: worker } = await fakeCluster(t, 'w1');
  worker.write(PATCH);
  await succeed(worker, 'join --patches /patches --node-ip 10.0.0.12 --kubelet-arg root-dir=/data --kubelet-arg v=3');
  t.regex((await succeed(worker, 'join')).warnings.join(), /takes it away: --kubelet-arg v\.$/);
  t.deepEqual(await optionsOf(worker), ['--kubelet-arg root-dir=/data', '--node-ip 10.0.0.12', '--patches /patches']);
  t.like(await succeed(worker, 'join'), { changed: false, warnings: [] });
  t.true(isPatched(worker));

  t.like(await resultOf(worker, 'join --unset patch'), { exitCode: 2 });
  await succeed(worker, 'join --unset patches,root-dir');
  t.deepEqual([await optionsOf(worker), isPatched(worker)], [['--node-ip 10.0.0.12'], false]);
  t.false('/var/lib/nodeboot/patches.json' in worker.tree());
});

test.serial('a schedule of backups outlasts a bare init, and not its removal from /etc/nodeboot', async (t) => {
  const { cp1: cp } = await fakeCluster(t);
  const text = configText({ Nodeboot: { daemon: { backup: { folder: '/srv' } } } });
  const isScheduled = async () => (await optionsOf(cp)).join().includes('daemon.backup');
  cp.write({ '/c.yaml': text, '/srv/': '' });
  cp.startProcess('nodeboot', 'daemon');
  await succeed(cp, 'init --config /c.yaml');
  await succeed(cp, 'init');
  t.true(await isScheduled());
  await succeed(cp, 'init --unset daemon.backup');
  for (const config of [text, configText({ Nodeboot: { reserve: 'none' } })]) {
    cp.write({ '/etc/nodeboot/config.yaml': config });
    await succeed(cp, 'init');
    t.is(await isScheduled(), config === text);
  }
});

test.serial('patches whose folder has vanished stay, and come back with a restore', async (t) => {
  const { world, cp1: cp } = await fakeCluster(t);
  cp.write(PATCH);
  await succeed(cp, 'init --patches /patches');
  cp.remove('/patches');
  for (const line of ['init', 'init --patches /patches', 'upgrade node', 'daemon pass']) {
    const { changed, warnings } = await succeed(cp, line);
    t.deepEqual([changed, isPatched(cp)], [false, true]);
    t.regex(warnings.join(), /copy of its patches/);
  }
  t.like(await resultOf(cp, 'init --patches /misspelt'), { exitCode: 2 });
  await succeed(cp, 'backup /b.tar');
  await lose(cp);
  const other = await withBackup(world, 'cp2', await cp.disk.readBytes('/b.tar', Infinity));
  await succeed(other, `restore ${BACKUP} --yes`);
  t.deepEqual([isPatched(other), other.read('/patches/kubeletconfiguration.yaml')], [true, 'maxPods: 77']);
});
