// The profile is tested as it reaches the kubelet, after the cluster's config, the user's and the version table.
import test from 'ava';
import { parseConfig } from '../../../src/config/config.ts';
import { nodeSpecOf } from '../../../src/config/node-spec.ts';
import { formatDocuments, withHeaders } from '../../../src/config/print.ts';
import { createFiles } from '../../../src/host/files.ts';
import { observeNode } from '../../../src/node/node.observe.ts';
import { emptyResult } from '../../../src/engine/run.ts';

async function render(version, { own, kubelet = {}, args = {}, cluster, base, role = 'worker', ...more } = {}) {
  const documents = {
    NodebootConfiguration: { profile: 'kops', ...own },
    KubeletConfiguration: kubelet,
    JoinConfiguration: { nodeRegistration: { kubeletExtraArgs: args } },
  };
  const config = parseConfig('join', formatDocuments(withHeaders(documents)));
  const values = {
    hostname: 'w1',
    nodeName: 'w1',
    initSystem: 'systemd',
    kubeletPath: '/usr/bin/kubelet',
    kubeletVersion: `${version}.0`,
    criSocket: 'unix:///run/containerd/containerd.sock',
    resolvConf: '/etc/resolv.conf',
    ...more.facts,
  };
  const facts = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, { value, source: 'test' }]));
  const warnings = [];
  const system = { cpuCount: () => 4, memory: async () => ({ totalBytes: 8 * 2 ** 30 }) };
  const run = {
    host: { target: createFiles('/nonexistent'), system },
    reporter: { warn: (message) => warnings.push(message) },
    result: emptyResult(),
  };
  const request = { config, spec: nodeSpecOf(config), existing: {}, patches: [], role };
  const node = await observeNode(run, request, { facts }, { kubeletConfig: base, clusterConfig: cluster });
  return { ...node.kubelet, commandLine: node.command.words, flags: run.result.flags, warnings };
}

const cloud = (cloudProvider, kops) => ({ own: { cloudProvider, kops } });

test('the standard options', async (t) => {
  const { config, flags, sysctls } = await render('1.33', { cluster: { networking: { dnsDomain: 'corp.local' } } });
  t.like(config, {
    cgroupRoot: '/',
    clusterDomain: 'corp.local',
    enableDebuggingHandlers: true,
    protectKernelDefaults: true,
    staticPodPath: '/etc/kubernetes/manifests',
  });
  t.is(flags.v, '2');
  t.like(sysctls, { 'vm.overcommit_memory': '1', 'kernel.panic': '10', 'kernel.panic_on_oops': '1' });
});

test("the kubeconfig stays at kubeadm's path", async (t) => {
  const { commandLine } = await render('1.33');
  t.true(commandLine.some(({ text }) => text === '--kubeconfig=/etc/kubernetes/kubelet.conf'));
});

for (const [version, name, expected, controlPlane, kops] of [
  ['1.26', 'aws', 'aws'],
  ['1.27', 'aws', 'external'],
  ['1.25', 'openstack', 'openstack'],
  ['1.26', 'openstack', 'external'],
  ['1.28', 'gce', 'gce'],
  ['1.29', 'gce', 'external'],
  ['1.28', 'azure', 'azure'],
  ['1.29', 'azure', 'external'],
  ['1.28', 'gce', 'gce', 'v1.30.3'],
  ['1.28', 'gce', 'external', 'v1.31.0'],
  ['1.26', 'aws', 'external', undefined, { externalCloudControllerManager: true }],
  ...['do', 'hetzner', 'scaleway', 'vsphere', 'external'].map((other) => ['1.24', other, 'external']),
  ['1.31', 'aws', 'external'],
  ['1.30', 'metal', undefined],
  ['1.31', 'metal', undefined],
  ['1.31', undefined, undefined],
  ['1.30', 'metal', 'external', undefined, { externalCloudControllerManager: true }],
  ['1.31', 'metal', undefined, undefined, { externalCloudControllerManager: true }],
]) {
  const setting = [version, name ?? 'no cloud', controlPlane, kops && 'its own controller'].filter(Boolean).join(', ');
  test(`the cloud provider for ${setting} is ${expected ?? 'none'}`, async (t) => {
    const { flags } = await render(version, { ...cloud(name, kops), cluster: { kubernetesVersion: controlPlane } });
    t.is(flags['cloud-provider'], expected);
  });
}

test('the AWS gate is set from 1.21 to 1.30, on AWS alone', async (t) => {
  const gates = async (...args) => (await render(...args)).config.featureGates;
  for (const version of ['1.21', '1.30'])
    t.deepEqual(await gates(version, cloud('aws')), { InTreePluginAWSUnregister: true });
  for (const version of ['1.20', '1.31']) t.is(await gates(version, cloud('aws')), undefined);
  t.is(await gates('1.30', cloud('gce')), undefined);
  const off = { featureGates: { InTreePluginAWSUnregister: false } };
  t.deepEqual(await gates('1.30', { ...cloud('aws'), kubelet: off }), off.featureGates);
});

test("cluster DNS is the range's tenth address, unless the cluster, a node-local cache or the user names one", async (t) => {
  const dns = async (serviceSubnet, more) =>
    (await render('1.33', { cluster: { networking: { serviceSubnet } }, ...more })).config.clusterDNS;
  const base = { clusterDNS: ['10.0.0.53'] };
  const local = (nodeLocalDNS) => ({ base, own: { kops: { nodeLocalDNS } } });
  t.deepEqual(await dns('100.64.0.0/13'), ['100.64.0.10']);
  t.deepEqual(await dns('fd00:5::/108,10.96.0.0/12'), ['fd00:5::a']);
  t.deepEqual(await dns('100.64.0.0/13', { base }), ['10.0.0.53']);
  t.deepEqual(await dns('100.64.0.0/13', local({ enabled: true })), ['169.254.20.10']);
  t.deepEqual(await dns('100.64.0.0/13', local({ enabled: true, localIP: '169.254.1.1' })), ['169.254.1.1']);
  t.deepEqual(await dns('100.64.0.0/13', local({ enabled: false, localIP: '169.254.1.1' })), ['10.0.0.53']);
  t.deepEqual(await dns('100.64.0.0/13', { ...local({ enabled: true }), kubelet: { clusterDNS: ['1.2.3.4'] } }), [
    '1.2.3.4',
  ]);
  await t.throwsAsync(dns('10.0.0.0/29'), { code: 'CONFIG_INVALID', message: /no tenth address/ });
});

test("a user's eviction threshold goes over the profile's, and an empty map takes all away", async (t) => {
  const thresholds = async (kubelet) => (await render('1.33', { kubelet })).config.evictionHard;
  const defaults = {
    'memory.available': '100Mi',
    'nodefs.available': '10%',
    'nodefs.inodesFree': '5%',
    'imagefs.available': '10%',
    'imagefs.inodesFree': '5%',
  };
  const evictionHard = { 'memory.available': '1Gi' };
  t.deepEqual(await thresholds(), defaults);
  t.deepEqual(await thresholds({ evictionHard }), { ...defaults, ...evictionHard });
  t.deepEqual(await thresholds({ evictionHard, mergeDefaultEvictionSettings: false }), evictionHard);
  t.deepEqual(await thresholds({ evictionHard: {} }), {});
});

test('hairpin mode and debugging handlers follow GCE and an isolated control plane', async (t) => {
  for (const [name, role, isolateControlPlane, hairpinMode, enableDebuggingHandlers] of [
    ['aws', 'worker', false, undefined, true],
    ['gce', 'worker', false, 'promiscuous-bridge', true],
    ['gce', 'worker', true, 'promiscuous-bridge', true],
    ['gce', 'control-plane', false, 'promiscuous-bridge', true],
    ['gce', 'control-plane', true, 'none', false],
    ['aws', 'control-plane', true, 'none', false],
  ]) {
    const { config } = await render('1.33', { ...cloud(name, { isolateControlPlane }), role });
    t.like(config, { hairpinMode, enableDebuggingHandlers });
  }
});

test("the pause image comes from the cluster's registry, until 1.35 drops the flag", async (t) => {
  const image = async (...args) => (await render(...args)).flags['pod-infra-container-image'];
  t.is(await image('1.34'), 'registry.k8s.io/pause:3.9');
  t.is(await image('1.34', { cluster: { imageRepository: 'mirror.example/k8s' } }), 'mirror.example/k8s/pause:3.9');
  t.is(await image('1.35'), undefined);
});

test('shutdown grace starts at 1.21, is off under Amazon VPC, and yields to the user', async (t) => {
  const periods = async (...args) => {
    const { config } = await render(...args);
    return [config.shutdownGracePeriod, config.shutdownGracePeriodCriticalPods];
  };
  const vpc = cloud('aws', { amazonVPC: true });
  const kubelet = { shutdownGracePeriod: '5s' };
  const byPriority = { shutdownGracePeriodByPodPriority: [{ priority: 0, shutdownGracePeriodSeconds: 9 }] };
  t.deepEqual(await periods('1.20'), [undefined, undefined]);
  t.deepEqual(await periods('1.21'), ['30s', '10s']);
  t.deepEqual(await periods('1.21', vpc), ['0s', '0s']);
  t.deepEqual(await periods('1.33', { kubelet }), ['5s', undefined]);
  t.deepEqual(await periods('1.33', { ...vpc, kubelet }), ['5s', undefined]);
  t.deepEqual(await periods('1.33', { kubelet: byPriority }), [undefined, undefined]);
  t.deepEqual(await periods('1.33', { base: byPriority }), [undefined, undefined]);
});

test('register-schedulable is set until 1.34 drops it', async (t) => {
  t.is((await render('1.33')).flags['register-schedulable'], 'true');
  t.is((await render('1.34')).flags['register-schedulable'], undefined);
});

test('allow-privileged is dropped, with a warning if it is false', async (t) => {
  for (const value of [true, false]) {
    const { flags, warnings } = await render('1.33', { args: { 'allow-privileged': value } });
    t.is(flags['allow-privileged'], undefined);
    t.is(warnings.filter((warning) => warning.includes('allow-privileged')).length, value ? 0 : 1);
  }
});

test("systemd is the cgroup driver only where the runtime's is not known", async (t) => {
  t.is((await render('1.33')).config.cgroupDriver, 'systemd');
  t.is((await render('1.33', { facts: { cgroupDriver: 'cgroupfs' } })).config.cgroupDriver, 'cgroupfs');
});

test("a user's own flags and fields win", async (t) => {
  const args = { v: '4', 'cloud-provider': '', 'register-schedulable': 'false', 'hairpin-mode': 'none' };
  const { config, flags, sysctls } = await render('1.33', {
    ...cloud('gce'),
    args,
    kubelet: { protectKernelDefaults: false },
  });
  t.like(flags, args);
  t.like(config, { protectKernelDefaults: false, hairpinMode: undefined });
  t.false('kernel.panic' in sysctls);
});

test("kops' settings are refused without its profile", async (t) => {
  const own = { profile: 'kubeadm', kops: { amazonVPC: true } };
  await t.throwsAsync(render('1.33', { own }), { code: 'CONFIG_INVALID', message: /need profile: kops/ });
});

test("a reservation follows the node's maxPods, and yields to the user's values", async (t) => {
  const reserved = async (reserve, more) => (await render('1.33', { own: { reserve }, ...more })).config.kubeReserved;
  t.is(await reserved('none'), undefined);
  t.deepEqual(await reserved('gke'), { cpu: '80m', memory: '1843Mi' });
  t.like(await reserved('eks', { base: { maxPods: 20 } }), { memory: '475Mi' });
  t.like(await reserved('eks', { base: { maxPods: 20 }, args: { 'max-pods': 30 } }), { memory: '585Mi' });
  t.like(await reserved('eks', { kubelet: { kubeReserved: { cpu: '1' } } }), { cpu: '1', memory: '1465Mi' });
});
