// The times are those of the fake clock, on which the fake kubelet waits as the real one does.
import test from 'ava';
import { CriError } from '../../src/index.ts';
import { parseYamlFields } from '../../src/support/yaml.ts';
import { argList } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster } from '../helpers/fake-control-plane.js';
import { API_SERVER, outagesOf } from '../helpers/fake-upgrade.js';

const init = (cp1, ClusterConfiguration, how) => cp1.init(JOINABLE, { ClusterConfiguration }, how);
const flags = (args) => ({ extraArgs: argList(args) });

const CHANGES = {
  'a new flag': (cp1) => init(cp1, { apiServer: flags({ v: '2' }) }),
  'a new flag, by its phase': (cp1) => init(cp1, { apiServer: flags({ v: '2' }) }, { phase: 'control-plane' }),
  "a new flag of etcd's": (cp1) => init(cp1, { etcd: { local: flags({ 'log-level': 'warn' }) } }),
  'a flag that is refused': (cp1) => init(cp1, { apiServer: flags({ 'no-such': '2' }) }).catch(() => {}),
  'a third renewal in a row': async (cp1) => (await cp1.renew(), await cp1.renew(), cp1.renew()),
};

for (const [title, change] of Object.entries(CHANGES)) {
  test.serial(`${title} waits for neither a grace period nor a back-off`, async (t) => {
    const { cp1, world } = await fakeCluster(t);
    const outages = await outagesOf(cp1, async () => (await change(cp1), world.settle()));
    t.true(outages.length > 0 && outages.every((seconds) => seconds < 8), String(outages));
  });
}

test.serial("a stop that the runtime fails, because the kubelet's came first, does not fail the run", async (t) => {
  const { cp1 } = await fakeCluster(t);
  const { cri } = cp1.pods;
  const { stopContainer } = cri;
  cri.stopContainer = async (...args) => {
    await stopContainer(...args);
    throw new CriError('failed', 'ttrpc: closed');
  };
  t.true((await CHANGES['a new flag'](cp1)).changed);
  t.regex(cp1.read(API_SERVER), /--v=2/);
});

test.serial('a restart removes a sandbox that stopped earlier, whose container would cost a back-off', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const { cri } = cp1.pods;
  const { listSandboxes, removeSandbox } = cri;
  let stopped = [{ id: 'earlier', name: 'etcd-cp1', namespace: 'kube-system', isStopped: true }];
  cri.listSandboxes = async () => [...(await listSandboxes()), ...stopped];
  cri.removeSandbox = async (id) => (id === 'earlier' ? void (stopped = []) : removeSandbox(id));
  await cp1.renew();
  t.deepEqual(stopped, []);
});

/** The kubelet starts a pod that it saw earlier just as the new flag is written, and stops it again. */
function startEarlierPod(cp1, state) {
  const { cri } = cp1.pods;
  const { listSandboxes, listContainers, containerExit } = cri;
  const [seenAt, namespace, pod] = [Date.now() - 10_000, 'kube-system', 'kube-apiserver-cp1'];
  let createdAt;
  const isThere = () => (createdAt ??= cp1.read(API_SERVER).includes('--v=2') ? Date.now() : undefined) !== undefined;
  const container = () => ({ id: 'late', sandboxId: 'earlier', name: 'kube-apiserver', namespace, pod, createdAt });
  const sandbox = { id: 'earlier', name: pod, namespace, seenAt };
  cri.listSandboxes = async () => [...(await listSandboxes()), ...(isThere() ? [sandbox] : [])];
  cri.listContainers = async () => [
    ...(await listContainers()),
    ...(isThere() ? [{ ...container(), state: state(Date.now() - createdAt) }] : []),
  ];
  cri.containerExit = async (id) =>
    id === 'late' ? { exitCode: 255, finishedAt: createdAt + 4000, message: 'a hook failed' } : containerExit(id);
}

test.serial('the exit of an earlier pod that starts after the new manifest is no failure of the new one', async (t) => {
  const { cp1 } = await fakeCluster(t);
  startEarlierPod(cp1, () => 'exited');
  t.true((await CHANGES['a new flag'](cp1)).changed);
  t.regex(cp1.read(API_SERVER), /--v=2/);
});

test.serial('such a pod is no proof of the new one either', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const began = Date.now();
  startEarlierPod(cp1, (ageMs) => (ageMs < 30_000 ? 'running' : 'exited'));
  await CHANGES['a new flag'](cp1);
  t.true(Date.now() - began > 30_000);
});

test.serial('the same edit, left to the kubelet, waits for both', async (t) => {
  const { cp1, world } = await fakeCluster(t);
  cp1.edit(API_SERVER, 'NodeRestriction', 'NodeRestriction,AlwaysPullImages');
  t.true((await outagesOf(cp1, world.settle))[0] > 40);
});

test.serial('an API server that waits for its etcd gets its manifest back to the letter', async (t) => {
  const { cp1 } = await fakeCluster(t);
  cp1.write({ [API_SERVER]: `# A note\n${cp1.read(API_SERVER)}` });
  const text = cp1.read(API_SERVER);
  const { changes } = await CHANGES["a new flag of etcd's"](cp1);
  t.is(cp1.read(API_SERVER), text);
  t.true(changes.some(({ action, target }) => `${action} ${target}` === 'restart kube-apiserver'));
});

test.serial('an API server gets the delay that its flag asks for', async (t) => {
  const { cp1 } = await fakeCluster(t);
  await init(cp1, { apiServer: flags({ 'shutdown-delay-duration': '20s' }) });
  const [apiServer, began] = [cp1.pods.running('kube-apiserver'), Date.now()];
  await cp1.renew(['apiserver']);
  t.true(apiServer.finishedAt - began > 20_000);
});

test.serial("a stopped leader's lease is freed, and one that is held elsewhere is not", async (t) => {
  const { cp1 } = await fakeCluster(t);
  const api = await cp1.api();
  const holders = { 'kube-controller-manager': 'cp1_a', 'kube-scheduler': 'cp2_a' };
  const pathOf = (name) => `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${name}`;
  for (const [name, holderIdentity] of Object.entries(holders))
    api.put(pathOf(name), { metadata: { name }, spec: { holderIdentity, renewTime: new Date().toISOString() } });
  await cp1.renew();
  t.deepEqual(
    Object.keys(holders).map((name) => api.get(pathOf(name)).spec.holderIdentity),
    ['', 'cp2_a'],
  );
});

test.serial('a lease is not freed where another control plane may have the same hostname', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const twin = await world.machine('cp1');
  await twin.join({ ...AS_CONTROL_PLANE, '--node-name': 'twin' });
  await world.settle();
  const [api, path] = [await cp1.api(), '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler'];
  // The twin leads, and misses its renewals.
  api.put(path, { metadata: {}, spec: { holderIdentity: 'cp1_twin', renewTime: new Date().toISOString() } });
  await cp1.renew();
  t.is(api.get(path).spec.holderIdentity, 'cp1_twin');
});

const SAVED_AS = {
  JSON: (text) => JSON.stringify(parseYamlFields(text)),
  'UTF-8 with a BOM and CRLF': (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`,
};

for (const [form, save] of Object.entries(SAVED_AS)) {
  test.serial(`the temporary manifest for a manifest in ${form} starts when the run is killed`, async (t) => {
    const { cp1, world } = await fakeCluster(t);
    cp1.write({ [API_SERVER]: save(cp1.read(API_SERVER)) });
    let writes = 0;
    await killWhen(
      cp1,
      (change) => change === `files write ${API_SERVER}` && ++writes === 2,
      () => CHANGES['a new flag'](cp1),
    );
    t.is(await cp1.api(), undefined);
    await world.settle();
    t.truthy(await cp1.api());
  });
}

test.serial('without a pause image, a new manifest is refused, and new certificates reuse the sandbox', async (t) => {
  const { cp1 } = await fakeCluster(t);
  cp1.runtimeConfig = { sandboxImage: 'registry.example/pause:1' };
  cp1.pods.cri.hasImage = async (image) => !image.includes('pause');
  cp1.pods.cri.pullImage = () => Promise.reject(new CriError('failed', 'not found'));
  const [container, sandbox] = [cp1.pods.running('kube-apiserver'), cp1.pods.sandboxes.get('kube-apiserver-cp1')];
  await t.throwsAsync(CHANGES['a new flag'](cp1), { message: /Cannot pull registry\.example\/pause:1: not found/ });
  t.true(container.isUp());
  await cp1.renew(['apiserver']);
  t.deepEqual([container.isUp(), cp1.pods.sandboxes.get('kube-apiserver-cp1').id], [false, sandbox.id]);
});

test.serial("a temporary manifest that has run for long is not taken for a killed run's change", async (t) => {
  const { cp1, world } = await fakeCluster(t);
  const before = cp1.snapshot();
  const change = () => init(cp1, { apiServer: flags({ 'no-such': '2' }) });
  let writes = 0;
  await killWhen(cp1, (next) => next === `files write ${API_SERVER}` && ++writes === 2, change);
  await pass(90_000);
  await t.throwsAsync(change(), { code: 'CONTROL_PLANE_FAILED' });
  await world.settle();
  t.deepEqual(cp1.snapshot(), before);
});

for (const [more, title] of [
  [{}, 'a kubelet that has'],
  [{ '--kubelet-arg': ['v=2'] }, 'a kubelet that the run restarts, and that has'],
])
  test.serial(`an API server's manifest is repaired under ${title} never reached one`, async (t) => {
    const { world, cp1 } = await fakeCluster(t);
    cp1.edit('/etc/kubernetes/manifests/kube-apiserver.yaml', '--allow-privileged', '--no-such');
    await cp1.run(async ({ host }) => (await host.initSystem()).restart('kubelet'));
    await world.settle();
    await cp1.init({ ...JOINABLE, '--overwrite-edits': true, ...more });
    t.true(cp1.said(/replaces no pod before it has reached an API server/)());
    t.truthy(await cp1.api());
  });
