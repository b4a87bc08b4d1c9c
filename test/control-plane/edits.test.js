import { statSync } from 'node:fs';
import test from 'ava';
import { parseYamlFields } from '../../src/support/yaml.ts';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster, outcome } from '../helpers/fake-control-plane.js';

const manifest = (name) => `/etc/kubernetes/manifests/${name}.yaml`;
const API_SERVER = manifest('kube-apiserver');
const ENCRYPTION = { name: 'encryption-provider-config', value: '/etc/kubernetes/pki/encryption.yaml' };
const DECRYPTED = { ...JOINABLE, '--ignore-preflight-errors': ['StoredData'] };
const OVERWRITE = { NodebootConfiguration: { overwriteEdits: true } };

/** Changes a manifest as a person would, and lets the kubelet follow. */
async function editPod(world, machine, name, change) {
  const pod = parseYamlFields(machine.read(manifest(name)));
  change(pod.spec.containers[0], pod.spec);
  machine.write({ [manifest(name)]: JSON.stringify(pod, null, 2) });
  await world.settle();
}

function addEncryption(world, machine) {
  machine.write({ [ENCRYPTION.value]: 'kind: EncryptionConfiguration\n' });
  return editPod(world, machine, 'kube-apiserver', ({ command }) =>
    command.push(`--${ENCRYPTION.name}=${ENCRYPTION.value}`),
  );
}

/** The command stops with this code before any change. Gives its error. */
async function assertStops(t, machine, code, command) {
  const state = () => [machine.snapshot(), machine.podStarts.length, machine.kubelet.starts];
  const before = state();
  const { error, changed } = await outcome(command());
  t.like(
    { code: error?.code, exitCode: error?.exitCode, changed },
    { code, exitCode: 3, changed: false },
    error?.message,
  );
  t.deepEqual(state(), before);
  return error;
}

for (const maker of ['nodeboot', 'kubeadm']) {
  test.serial(`init stops at a flag added by hand to ${maker}'s manifest, and shows the config for it`, async (t) => {
    const { world, cp1 } = await fakeCluster(t);
    if (maker === 'kubeadm') cp1.remove('/var/lib/nodeboot');
    await addEncryption(world, cp1);
    const { message, hint } = await assertStops(t, cp1, 'MANIFEST_EDITED', () => cp1.init(JOINABLE));
    t.true(message.includes(API_SERVER));
    t.regex(hint, /extraArgs[^]*encryption-provider-config[^]*\/etc\/kubernetes\/pki\/encryption\.yaml/);
    t.regex(hint, /--overwrite-edits/);
  });

  test.serial(`a config that says the same as an edit of ${maker}'s manifest restarts nothing`, async (t) => {
    const { world, cp1 } = await fakeCluster(t);
    if (maker === 'kubeadm') cp1.remove('/var/lib/nodeboot');
    await addEncryption(world, cp1);
    const { length } = cp1.podStarts;
    await cp1.init(JOINABLE, { ClusterConfiguration: { apiServer: { extraArgs: [ENCRYPTION] } } });
    await world.settle();
    t.is(cp1.podStarts.length, length);
    t.deepEqual((await cp1.status()).problems, []);
  });

  test.serial(`a new config changes ${maker}'s manifest when nobody has edited it`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    if (maker === 'kubeadm') cp1.remove('/var/lib/nodeboot');
    await cp1.init(JOINABLE, { ClusterConfiguration: { apiServer: { extraArgs: [{ name: 'v', value: '3' }] } } });
    t.is(cp1.pods.running('kube-apiserver').flag('v'), '3');
  });
}

const EDITS = {
  'a changed flag': [
    'kube-scheduler',
    ({ command }) => command.push('--leader-elect=false'),
    /extraArgs[^]*leader-elect/,
  ],
  "a flag of etcd's": ['etcd', ({ command }) => command.push('--quota-backend-bytes=1'), /extraArgs[^]*quota-backend/],
  'a memory limit': [
    'kube-controller-manager',
    ({ resources }) => (resources.limits = { memory: '1Gi' }),
    /patch[^]*1Gi/i,
  ],
  'a flag taken out': [
    'kube-apiserver',
    (container) => (container.command = container.command.filter((word) => !word.startsWith('--allow-privileged'))),
    /patch/i,
  ],
};

for (const [title, [name, change, hint]] of Object.entries(EDITS)) {
  test.serial(`${title} is an edit too`, async (t) => {
    const { world, cp1 } = await fakeCluster(t);
    await editPod(world, cp1, name, change);
    t.regex((await assertStops(t, cp1, 'MANIFEST_EDITED', () => cp1.init(JOINABLE))).hint, hint);
  });
}

test.serial('an edit stops a run that has other work to do, before that work', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  await addEncryption(world, cp1);
  await assertStops(t, cp1, 'MANIFEST_EDITED', () => cp1.init({ ...JOINABLE, '--kubelet-arg': ['max-pods=5'] }));
});

test.serial("an edit stops the manifest's own phase, and --configure-only", async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  await addEncryption(world, cp1);
  for (const how of [{ phase: 'control-plane/apiserver' }, { configureOnly: true }])
    await assertStops(t, cp1, 'MANIFEST_EDITED', () => cp1.init(JOINABLE, {}, how));
});

test.serial("an edit stops a control plane's join", async (t) => {
  const { world, cp2 } = await fakeCluster(t, 'cp2');
  await addEncryption(world, cp2);
  await assertStops(t, cp2, 'MANIFEST_EDITED', () => cp2.join(AS_CONTROL_PLANE));
});

test.serial('another layout of the same manifest is no edit', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  await editPod(world, cp1, 'kube-apiserver', () => {});
  const before = cp1.snapshot();
  t.false((await cp1.init(JOINABLE)).changed);
  t.deepEqual(cp1.snapshot(), before);
});

for (const [title, options, documents] of [
  ['--overwrite-edits', { '--overwrite-edits': true }, {}],
  ['overwriteEdits', {}, OVERWRITE],
]) {
  test.serial(`${title} replaces the edit and saves a copy, for that run alone`, async (t) => {
    const { world, cp1 } = await fakeCluster(t);
    const original = cp1.read(API_SERVER);
    await addEncryption(world, cp1);
    const edited = cp1.read(API_SERVER);
    await cp1.init({ ...DECRYPTED, ...options }, documents);
    t.is(cp1.read(API_SERVER), original);
    t.is(cp1.pods.running('kube-apiserver').flag(ENCRYPTION.name), undefined);
    t.is(cp1.read(`/var/lib/nodeboot/replaced${API_SERVER}`), edited);
    t.is(statSync(`${cp1.root}/var/lib/nodeboot/replaced${API_SERVER}`).mode & 0o777, 0o600);

    await addEncryption(world, cp1);
    await outcome(cp1.daemonPass());
    t.is(cp1.read(API_SERVER), edited);
  });
}

test.serial('an edit comes back when the run that overwrote it fails', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  await addEncryption(world, cp1);
  const before = cp1.snapshot();
  cp1.podError = (name, words) =>
    name === 'kube-apiserver' && !words.join().includes(ENCRYPTION.name) && 'Error: no key';
  await t.throwsAsync(cp1.init(DECRYPTED, OVERWRITE), { code: 'CONTROL_PLANE_FAILED' });
  t.deepEqual(cp1.snapshot(), before);
});

test.serial('certs renew and the daemon leave an edit as it is', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  await addEncryption(world, cp1);
  const edited = cp1.read(API_SERVER);
  await cp1.renew();
  await outcome(cp1.daemonPass());
  t.is(cp1.read(API_SERVER), edited);
});

const RESTORED = '/var/lib/etcd-restored';
const LATER_WRITE = '/api/v1/namespaces/default/configmaps/later';

// Guides to a restore differ in which of the three places they change.
const REPOINTINGS = {
  'the volume': (world, cp1) =>
    editPod(world, cp1, 'etcd', (_, { volumes }) => {
      volumes.find(({ name }) => name === 'etcd-data').hostPath.path = RESTORED;
    }),
  'every path': (world, cp1) => (cp1.edit(manifest('etcd'), '/var/lib/etcd', RESTORED), world.settle()),
};

async function restoredCluster(t, repoint = REPOINTINGS['every path']) {
  const { world, cp1 } = await fakeCluster(t);
  await world.etcd.restore(cp1, RESTORED);
  await repoint(world, cp1);
  (await cp1.api()).put(LATER_WRITE, { metadata: { name: 'later' } });
  return { world, cp1 };
}

for (const [place, repoint] of Object.entries(REPOINTINGS)) {
  test.serial(`init does not take etcd back from a restored folder that ${place} names`, async (t) => {
    const { cp1 } = await restoredCluster(t, repoint);
    const { message, hint } = await assertStops(t, cp1, 'ETCD_DATA_MOVED', () => cp1.init(JOINABLE));
    t.true((message + hint).includes(RESTORED));
    await assertStops(t, cp1, 'ETCD_DATA_MOVED', () => cp1.init(JOINABLE, OVERWRITE));
    t.truthy((await cp1.api()).get(LATER_WRITE));
  });
}

test.serial("nor does etcd's own phase, or an init without nodeboot's stored files", async (t) => {
  const { cp1 } = await restoredCluster(t);
  await assertStops(t, cp1, 'ETCD_DATA_MOVED', () => cp1.init(JOINABLE, {}, { phase: 'etcd/local' }));
  cp1.remove('/var/lib/nodeboot');
  await assertStops(t, cp1, 'ETCD_DATA_MOVED', () => cp1.init(JOINABLE));
});

test.serial('a config that names the restored folder is taken', async (t) => {
  const { cp1 } = await restoredCluster(t);
  await cp1.init(JOINABLE, { ClusterConfiguration: { etcd: { local: { dataDir: RESTORED } } } });
  t.truthy((await cp1.api()).get(LATER_WRITE));
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial('dataDir cannot move a running etcd to an empty folder', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const ClusterConfiguration = { etcd: { local: { dataDir: '/srv/etcd' } } };
  await t.throwsAsync(cp1.init(JOINABLE, { ClusterConfiguration }), { code: 'CONFIG_INVALID', message: /dataDir/ });
});

const MOVES = {
  'an extra arg': [{}, { etcd: { local: { extraArgs: [{ name: 'data-dir', value: '/var/lib/etcd/new' }] } } }],
  'a patch': [{ '--patches': '/etc/patches' }, {}],
};

for (const [means, [options, ClusterConfiguration]] of Object.entries(MOVES)) {
  test.serial(`${means} cannot move a running etcd to an empty folder`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    cp1.write({ '/etc/patches/etcd.yaml': 'spec: {volumes: [{name: etcd-data, hostPath: {path: /srv/etcd}}]}\n' });
    await assertStops(t, cp1, 'ETCD_DATA_MOVED', () => cp1.init({ ...JOINABLE, ...options }, { ClusterConfiguration }));
  });
}
