import { rmSync } from 'node:fs';
import test from 'ava';
import { check } from '../../src/join/check.ts';
import { startCluster } from '../helpers/fake-cluster.js';
import { KUBELET_YAML, fakeMachine, joinConfig } from '../helpers/fake-host.js';

const SWAP_ON = { '/proc/swaps': 'Filename Type\n/swapfile file 1 0 -2\n' };
const run = (machine, options, yaml) => check(joinConfig(options, yaml), machine.context());

test.serial("every failure is reported together, and kubeadm's names turn each into a warning", async (t) => {
  const machine = await fakeMachine(t, { files: SWAP_ON, busyPorts: [10250], programs: ['kubelet', 'mount', 'cp'] });
  const { message, hint } = await t.throwsAsync(run(machine), { code: 'PREFLIGHT_FAILED' });
  t.deepEqual(message.match(/^\[.*?\]/gm), ['[FileExisting-losetup]', '[Port-10250]', '[Swap]']);
  t.regex(hint, /swapoff -a/);
  const { warnings } = await run(machine, {
    '--ignore-preflight-errors': ['swap,PORT-10250', 'FileExisting-losetup', 'NoSuchCheck'],
  });
  t.is(warnings.length, 3);
});

test.serial('swap is allowed by a field, a flag, or the cluster', async (t) => {
  const cluster = await startCluster(t);
  const machine = await fakeMachine(t, { cluster, files: SWAP_ON });
  await run(machine, {}, `${KUBELET_YAML}failSwapOn: false`);
  await run(machine, { '--kubelet-arg': ['fail-swap-on=false'] });
  await t.throwsAsync(machine.join(), { message: /\[Swap\]/ });
  cluster.configMaps['kubelet-config'].kubelet = 'failSwapOn: false';
  t.true((await machine.join()).changed);
});

test.serial("a kernel without the bridge's module fails, and its package is named", async (t) => {
  const release = '6.12.0-55.el10_0.x86_64';
  const machine = await fakeMachine(t, { files: { [`/lib/modules/${release}/`]: '', '/sys/module/overlay/': '' } });
  const context = machine.context();
  const { system, exec } = context.host;
  const stderr = `modprobe: FATAL: Module br_netfilter not found in directory /lib/modules/${release}`;
  const runOthers = exec.run;
  exec.run = async (program, ...rest) =>
    program === 'modprobe' ? { exitCode: 1, stdout: '', stderr } : runOthers(program, ...rest);
  system.kernelRelease = () => release;
  const { hint } = await t.throwsAsync(check(joinConfig(), context), {
    message: /\[KernelModules\] .* lacks br_netfilter,/,
  });
  t.true(hint.includes(`dnf install kernel-modules-extra-${release}`));
});

test.serial('swap in fstab is a warning', async (t) => {
  const machine = await fakeMachine(t, {
    files: { '/etc/fstab': '#/dev/a none swap sw\n/swapfile none swap sw 0 0\n' },
  });
  t.regex((await run(machine)).warnings[0], /\/etc\/fstab:2/);
});

test.serial('cgroup v1 fails from kubelet 1.35, unless failCgroupV1 is false', async (t) => {
  const table = ['cpu', 'cpuacct', 'cpuset', 'memory', 'pids', 'devices', 'freezer']
    .map((name) => `${name}\t1\t1\t1\n`)
    .join('');
  const machine = await fakeMachine(t, { files: { '/proc/cgroups': table } });
  rmSync(`${machine.root}/sys/fs/cgroup/cgroup.controllers`);
  await run(machine);
  machine.kubeletVersion = '1.35.0';
  await t.throwsAsync(run(machine), { code: 'PREFLIGHT_FAILED', message: /cgroup v1/ });
  await run(machine, {}, `${KUBELET_YAML}failCgroupV1: false`);
});

const DROP_IN = '/usr/lib/systemd/system/kubelet.service.d/20-site.conf';

for (const [title, files, message] of [
  [
    'a removed flag in /etc/default/kubelet',
    { '/etc/default/kubelet': 'KUBELET_EXTRA_ARGS=--container-runtime remote' },
    /from \/etc\/default\/kubelet.*1\.27/,
  ],
  [
    'a removed gate in /etc/sysconfig/kubelet',
    { '/etc/sysconfig/kubelet': 'KUBELET_EXTRA_ARGS="--feature-gates=IPv6DualStack=true"' },
    /sysconfig.*1\.25/,
  ],
  [
    'a forbidden label in a drop-in',
    { [DROP_IN]: '[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--node-labels=node-role.kubernetes.io/a=' },
    /20-site.conf.*kubectl label/,
  ],
  [
    'another name in a drop-in',
    { [DROP_IN]: '[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--hostname-override=x' },
    /20-site.conf sets --hostname-override/,
  ],
  [
    'a drop-in that replaces the command',
    { [DROP_IN]: '[Service]\nExecStart=\nExecStart=/usr/bin/kubelet' },
    /20-site.conf starts the kubelet without/,
  ],
]) {
  test.serial(`${title} is exit 3`, async (t) => {
    await t.throwsAsync(run(await fakeMachine(t, { files })), { code: 'PREFLIGHT_FAILED', message });
  });
}

test.serial("the kubelet's own refusal is blamed on the option or the file that caused it", async (t) => {
  const machine = await fakeMachine(t, { kubeletRefusal: () => 'Error: unknown flag: --bogus' });
  await t.throwsAsync(run(machine, { '--kubelet-arg': ['bogus=1'] }), {
    code: 'KUBELET_SETTING_REFUSED',
    message: /--bogus \(from --kubelet-arg\)/,
  });
  machine.write({ '/etc/default/kubelet': 'KUBELET_EXTRA_ARGS=--bogus' });
  await t.throwsAsync(run(machine), { code: 'PREFLIGHT_FAILED', message: /\/etc\/default\/kubelet.*unknown flag/ });
});

test.serial('a fault of the host does not wait for a cluster that is down', async (t) => {
  const cluster = await startCluster(t);
  cluster.stop();
  const machine = await fakeMachine(t, { cluster, busyPorts: [10250] });
  await t.throwsAsync(machine.join({ '--timeout': '1h' }), { code: 'PREFLIGHT_FAILED' });
});
