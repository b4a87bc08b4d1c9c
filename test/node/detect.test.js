import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { startCluster } from '../helpers/fake-cluster.js';
import { runtimeReplies } from '../helpers/fake-cri.js';
import { CONTAINERD_SOCKET, fakeMachine } from '../helpers/fake-host.js';

const CRIO_SOCKET = '/run/crio/crio.sock';
const effective = (SystemdCgroup) => ({
  containerd: { defaultRuntimeName: 'crun', runtimes: { runc: {}, crun: { options: { SystemdCgroup } } } },
});
const toml = (version, plugin) => ({
  '/etc/containerd/config.toml': `version = ${version}\n[plugins."${plugin}".containerd.runtimes.runc.options]\nSystemdCgroup = true\n`,
});

for (const [title, setup, value, source] of [
  [
    'RuntimeConfig, where systemd is an empty message',
    { runtime: { reports: 'systemd', config: effective(false) } },
    'systemd',
    /RuntimeConfig/,
  ],
  ['RuntimeConfig, cgroupfs', { runtime: { reports: 'cgroupfs' } }, 'cgroupfs', /RuntimeConfig/],
  ["Status, for the default runtime's options", { runtime: { config: effective(true) } }, 'systemd', /CRI Status/],
  [
    'Status, over the file',
    { runtime: { config: effective(false) }, files: toml(2, 'io.containerd.grpc.v1.cri') },
    'cgroupfs',
    /CRI Status/,
  ],
  ['a version 2 file', { runtime: {}, files: toml(2, 'io.containerd.grpc.v1.cri') }, 'systemd', /config.toml/],
  ['a version 3 file', { runtime: {}, files: toml(3, 'io.containerd.cri.v1.runtime') }, 'systemd', /config.toml/],
  [
    'a table that containerd ignores',
    { runtime: {}, files: toml(3, 'io.containerd.grpc.v1.cri') },
    'cgroupfs',
    /config.toml/,
  ],
  [
    "CRI-O's drop-in",
    {
      runtime: { name: 'cri-o' },
      files: { '/etc/crio/crio.conf.d/10.conf': '[crio.runtime]\ncgroup_manager = "cgroupfs"\n' },
    },
    'cgroupfs',
    /crio/,
  ],
]) {
  test.serial(`cgroup driver from ${title}`, async (t) => {
    const { facts, warnings } = await (await fakeMachine(t, setup)).configure();
    t.is(facts.cgroupDriver.value, value);
    t.regex(facts.cgroupDriver.source, source);
    t.is(warnings.join().includes('cgroupfs driver on a systemd host'), value === 'cgroupfs');
  });
}

test.serial('a driver that nothing reveals is not guessed', async (t) => {
  const machine = await fakeMachine(t, { runtime: {} });
  await t.throwsAsync(machine.configure({ '--ignore-preflight-errors': ['all'] }), {
    code: 'PREFLIGHT_FAILED',
    message: /does not say which cgroup driver/,
  });
});

test.serial('of two sockets, the one that serves CRI is taken', async (t) => {
  const machine = await fakeMachine(t, { runtime: false });
  await machine.serveCri(CONTAINERD_SOCKET, {});
  await machine.serveCri(CRIO_SOCKET, runtimeReplies({ name: 'cri-o', reports: 'systemd' }));
  t.is((await machine.configure()).facts.criSocket.value, `unix://${CRIO_SOCKET}`);
});

test.serial('two runtimes that answer are for the user to choose from, until the node has joined', async (t) => {
  const machine = await fakeMachine(t, { cluster: await startCluster(t) });
  await machine.serveCri(CRIO_SOCKET, runtimeReplies({ name: 'cri-o', reports: 'systemd' }));
  const { hint } = await t.throwsAsync(machine.join(), { code: 'PREFLIGHT_FAILED' });
  t.regex(hint, /--cri-socket unix:\S+containerd.sock or --cri-socket unix:\S+crio.sock/);
  await machine.join({ '--cri-socket': CRIO_SOCKET });
  t.is((await machine.join()).facts.criSocket.value, `unix://${CRIO_SOCKET}`);
});

test.serial('a runtime with only v1alpha2 serves old kubelets', async (t) => {
  const machine = await fakeMachine(t, { runtime: false, kubeletVersion: '1.25.3' });
  await machine.serveCri(CONTAINERD_SOCKET, runtimeReplies({ config: effective(true) }), 'v1alpha2');
  t.is((await machine.configure()).facts.cgroupDriver.value, 'systemd');
  machine.kubeletVersion = '1.26.0';
  await t.throwsAsync(machine.configure(), { message: /only CRI v1alpha2/ });
});

test.serial('Docker is found for a kubelet with dockershim, and refused for one without', async (t) => {
  const machine = await fakeMachine(t, {
    kubeletVersion: '1.23.6',
    files: { '/run/docker.sock': '' },
    outputs: { docker: 'systemd' },
  });
  t.like((await machine.configure()).flags, { 'network-plugin': 'cni', 'container-runtime-endpoint': undefined });
  machine.kubeletVersion = '1.24.0';
  await t.throwsAsync(machine.configure({ '--cri-socket': '/var/run/dockershim.sock' }), {
    code: 'KUBELET_SETTING_REFUSED',
  });
});

test.serial('a late socket is waited for, and one that never comes is exit 3', async (t) => {
  const machine = await fakeMachine(t, { cluster: await startCluster(t), runtime: false });
  t.is(
    (
      await t.throwsAsync(machine.joinUntil(machine.said(/^Waiting: \[CRI\]/)), {
        message: /No container runtime answers/,
      })
    ).exitCode,
    3,
  );
  machine.lines.length = 0;
  const joining = machine.join();
  while (!machine.lines.some((line) => line.startsWith('Waiting: [CRI]'))) await delay(20);
  await machine.serveCri(CONTAINERD_SOCKET, runtimeReplies({ reports: 'cgroupfs' }));
  t.is((await joining).flags['cgroup-driver'], 'cgroupfs');
});

const STUB = { '/etc/resolv.conf': 'nameserver 127.0.0.1\n' };

for (const [title, files, options, flag, warning] of [
  ['a plain file needs no flag', {}, {}, undefined],
  [
    'a loopback server gives way to its upstream file',
    { ...STUB, '/run/dnsmasq/resolv.conf': 'nameserver 10.0.0.2' },
    {},
    '/run/dnsmasq/resolv.conf',
  ],
  ['a loopback server with no upstream file is a warning', STUB, {}, undefined, /127\.0\.0\.1.*--resolv-conf/],
  ['an empty value wins', STUB, { '--resolv-conf': '' }, ''],
  ['the default file, when it is named, wins', {}, { '--resolv-conf': '/etc/resolv.conf' }, '/etc/resolv.conf'],
]) {
  test.serial(`resolver: ${title}`, async (t) => {
    const { flags, warnings } = await (await fakeMachine(t, { files })).configure(options);
    t.is(flags['resolv-conf'], flag);
    t.regex(warnings.join(), warning ?? /^$/);
  });
}

const addresses = [
  ['eth0', '10.0.2.15'],
  ['eth1', 'fe80::1'],
  ['eth1', 'fd00::5'],
  ['eth1', '192.168.56.5'],
].map(([name, address]) => ({ interface: name, address }));

for (const [given, picked] of Object.entries({
  eth1: '192.168.56.5',
  '192.168.0.0/16': '192.168.56.5',
  'fd00::/64,eth0': 'fd00::5,10.0.2.15',
  'eth1,eth1': '192.168.56.5,fd00::5',
  '::': '::',
})) {
  test.serial(`--node-ip ${given}`, async (t) => {
    t.is((await (await fakeMachine(t, { addresses })).configure({ '--node-ip': [given] })).flags['node-ip'], picked);
  });
}

test.serial('--node-ip that matches nothing lists what the host has', async (t) => {
  const machine = await fakeMachine(t, { addresses });
  for (const given of ['eth2', '172.16.0.0/12', '10.9.9.9']) {
    t.regex(
      (await t.throwsAsync(machine.configure({ '--node-ip': [given] }), { code: 'PREFLIGHT_FAILED' })).hint,
      /10\.0\.2\.15 on eth0/,
    );
  }
});

test.serial('a hostname that no Node could have is exit 2, with a suggestion', async (t) => {
  const machine = await fakeMachine(t, { hostname: 'db_node_1' });
  t.regex((await t.throwsAsync(machine.configure(), { code: 'NODE_NAME_INVALID' })).hint, /--node-name db-node-1$/);
  t.is((await machine.configure({ '--node-name': 'db1' })).flags['hostname-override'], 'db1');
  await t.throwsAsync(machine.configure({ '--node-name': 'a'.repeat(64) }), {
    code: 'NODE_NAME_INVALID',
    message: /takes 63/,
  });
});
