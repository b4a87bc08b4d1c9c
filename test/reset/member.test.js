import test from 'ava';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';

const DB = '/var/lib/etcd/member/snap/db';
const hasData = (machine) => DB in machine.tree();

/** As after a boot in which the kubelet did not come up. */
async function stopEverything(machine) {
  await (await machine.context().host.initSystem()).stop('kubelet');
  for (const { id } of machine.pods.containers()) await machine.pods.cri.stopContainer(id);
}

/** A machine at another address, with a copy of the original's disk. */
async function cloneOf(world, original) {
  const files = Object.entries(original.tree()).filter(([, content]) => !content.startsWith('-> '));
  return world.machine(original.hostname, { files: Object.fromEntries(files) });
}

for (const seconds of [20, 60]) {
  test.serial(`reset waits for the other of two members, which is away for ${seconds} s`, async (t) => {
    const { world, cp1, cp2 } = await fakeCluster(t, 'cp2');
    cp1.isCutOff = true;
    await Promise.all([cp2.reset(), pass(seconds * 1000).then(() => (cp1.isCutOff = false))]);
    await world.settle();
    t.deepEqual(cp1.members(), ['cp1']);
    t.truthy(await cp1.api());
    t.false(hasData(cp2));
  });
}

test.serial('a voter that cannot leave by the deadline stays whole, and leaves later', async (t) => {
  const { world, cp1, cp2 } = await fakeCluster(t, 'cp2');
  const [before, began] = [cp2.snapshot(), Date.now()];
  cp1.isCutOff = true;
  const { error, changed } = await outcome(cp2.reset({ '--timeout': '45s' }));
  t.like({ error, changed }, { error: { code: 'ETCD_UNAVAILABLE', exitCode: 4 }, changed: false });
  t.regex(error.hint, /--discard-etcd-data/);
  t.true(Date.now() - began >= 45_000);
  t.deepEqual(cp2.snapshot(), before);

  cp1.isCutOff = false;
  await world.settle();
  t.truthy(await cp1.api());
  await cp2.reset();
  t.deepEqual([cp1.members(), hasData(cp2)], [['cp1'], false]);
});

test.serial('so does one of two whose own etcd is down', async (t) => {
  const { cp2 } = await fakeCluster(t, 'cp2');
  await stopEverything(cp2);
  await t.throwsAsync(cp2.reset(), { code: 'ETCD_UNAVAILABLE' });
  t.true(hasData(cp2));
});

test.serial('the first control plane is a voter like any other, though its manifest names only itself', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  for (const machine of [cp1, cp2]) await stopEverything(machine);
  await t.throwsAsync(cp1.reset(), { code: 'ETCD_UNAVAILABLE' });
  t.true(hasData(cp1));
});

test.serial('a voter keeps its data when its manifest has been moved away', async (t) => {
  const { world, cp2 } = await fakeCluster(t, 'cp2');
  cp2.remove('/etc/kubernetes/manifests/etcd.yaml');
  await world.settle();
  await t.throwsAsync(cp2.reset(), { code: 'ETCD_UNAVAILABLE' });
  t.true(hasData(cp2));
});

test.serial('--discard-etcd-data deletes the data of a voter that cannot leave', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  cp1.isCutOff = true;
  const { warnings } = await cp2.reset({ '--discard-etcd-data': true });
  t.false(hasData(cp2));
  t.regex(warnings.join(), /member/);
});

test.serial('one of three whose own etcd is down is removed through the others', async (t) => {
  const { cp1, cp3 } = await fakeCluster(t, 'cp2', 'cp3');
  await stopEverything(cp3);
  await cp3.reset();
  t.deepEqual([cp1.members(), hasData(cp3)], [['cp1', 'cp2'], false]);
});

for (const state of ['running', 'down']) {
  test.serial(`a sole member that is ${state} resets without waiting for the deadline`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    if (state === 'down') await stopEverything(cp1);
    const began = Date.now();
    await cp1.reset({ '--timeout': '10m' });
    t.false(hasData(cp1));
    t.true(Date.now() - began < 30_000);
  });
}

test.serial('the last of two resets once the other has left', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  await cp1.reset();
  await stopEverything(cp2);
  await cp2.reset();
  t.deepEqual([hasData(cp1), hasData(cp2)], [false, false]);
});

test.serial('reset takes out the learner of a join that was killed', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const cp2 = await world.machine('cp2');
  await killWhen(
    cp2,
    (change) => change.endsWith('/promote'),
    () => cp2.join(AS_CONTROL_PLANE),
  );
  t.deepEqual(cp1.members(), ['cp1', 'cp2 (learner)']);
  await cp2.reset();
  t.deepEqual([cp1.members(), hasData(cp2)], [['cp1'], false]);
});

for (const name of ['cp1', 'cp2']) {
  test.serial(`reset on a clone of ${name}'s disk leaves the original a member`, async (t) => {
    const { world, ...machines } = await fakeCluster(t, 'cp2');
    const before = machines[name].snapshot();
    const clone = await cloneOf(world, machines[name]);
    await clone.reset();
    await world.settle();
    t.deepEqual(machines[name].snapshot(), before);
    t.false(hasData(clone));
  });
}

test.serial('a dry run of reset names the member only on the host that has its address', async (t) => {
  const { world, cp2 } = await fakeCluster(t, 'cp2');
  const removesMember = async (machine) =>
    (await machine.reset({ '--dry-run': true })).changes.some(({ action }) => action === 'remove-etcd-member');
  t.deepEqual([await removesMember(cp2), await removesMember(await cloneOf(world, cp2))], [true, false]);
  t.deepEqual(cp2.members(), ['cp1', 'cp2']);
});

test.serial("a member joins, is undone and leaves when etcd's HTTP is on loopback only", async (t) => {
  const world = fakeWorld(t);
  const [cp1, cp2] = [await world.machine('cp1'), await world.machine('cp2')];
  const extraArgs = [{ name: 'listen-client-http-urls', value: 'https://127.0.0.1:2382' }];
  await cp1.init(JOINABLE, { ClusterConfiguration: { etcd: { local: { extraArgs } } } });

  cp2.podError = (name) => name === 'etcd' && 'no space left on device';
  await t.throwsAsync(cp2.join(AS_CONTROL_PLANE), { code: 'CONTROL_PLANE_FAILED' });
  t.deepEqual(cp1.members(), ['cp1']);
  cp2.podError = () => undefined;
  await cp2.join(AS_CONTROL_PLANE);
  t.deepEqual(cp1.members(), ['cp1', 'cp2']);
  await cp2.reset();
  t.deepEqual(cp1.members(), ['cp1']);
});

test.serial('a member that advertises two peer URLs leaves etcd', async (t) => {
  const { world, cp1, cp2 } = await fakeCluster(t, 'cp2');
  cp2.edit('/etc/kubernetes/manifests/etcd.yaml', /--initial-advertise-peer-urls=\S+/g, '$&,https://cp2.internal:2380');
  await world.settle();
  await cp2.reset();
  t.deepEqual([cp1.members(), hasData(cp2)], [['cp1'], false]);
});
