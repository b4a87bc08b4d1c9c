import test from 'ava';
import { CriError } from '../../src/index.ts';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';

const STARTING = "container is in starting state, can't be removed";
const DATA = '/var/lib/etcd/member/snap/db';
const BAD_FLAG = { ClusterConfiguration: { apiServer: { extraArgs: [{ name: 'no-such', value: '1' }] } } };
const podsOf = (machine) => [...machine.pods.sandboxes.keys()].sort();

/** The runtime refuses to remove each of these pods for some seconds from the first attempt. */
function refuseRemoval(machine, secondsByPod) {
  const { cri, sandboxes } = machine.pods;
  const { removeSandbox } = cri;
  let began;
  cri.removeSandbox = async (id) => {
    const { name } = [...sandboxes.values()].find((sandbox) => sandbox.id === id);
    if (Date.now() - (began ??= Date.now()) < secondsByPod[name] * 1000) throw new CriError('failed', STARTING);
    return removeSandbox(id);
  };
}

test.serial("a failed first launch outwaits pods that are still starting, and leaves others' pods", async (t) => {
  const cp = await fakeWorld(t).machine('cp');
  const other = { metadata: { name: 'etcd-other', namespace: 'kube-system' }, spec: { containers: [{ name: 'a' }] } };
  cp.write({ '/etc/kubernetes/manifests/other.json': JSON.stringify(other) });
  refuseRemoval(cp, { 'etcd-cp': 14, 'kube-apiserver-cp': 12 });
  await t.throwsAsync(cp.init({}, BAD_FLAG), { code: 'CONTROL_PLANE_FAILED' });
  t.deepEqual(podsOf(cp), ['etcd-other-cp']);
  t.false(Object.keys(cp.tree()).some((path) => path.startsWith('/var/lib/etcd')));
});

for (const [when, delayMs, hasStarted] of [
  ['once its pods have started', 3000, true],
  ['after five seconds if a pod never starts', 60_000, false],
]) {
  test.serial(`the kubelet of a failed first launch is stopped ${when}`, async (t) => {
    const cp = await fakeWorld(t).machine('cp');
    cp.podDelay = (name) => name === 'etcd' && delayMs;
    const began = Date.now();
    await t.throwsAsync(cp.init({}, BAD_FLAG), { code: 'CONTROL_PLANE_FAILED' });
    t.deepEqual([cp.podStarts.includes('etcd'), cp.kubelet.active], [hasStarted, false]);
    t.true(Date.now() - began < 10_000);
  });
}

test.serial("a pod that stays is a failed undo, which spares neither the others nor etcd's data", async (t) => {
  const cp = await fakeWorld(t).machine('cp', { files: { '/var/lib/etcd/snapshot.db': 'mine' } });
  refuseRemoval(cp, { 'kube-apiserver-cp': Infinity });
  await t.throwsAsync(cp.init({}, BAD_FLAG), { code: 'UNDO_FAILED', message: /unknown flag.*\n.*starting state/ });
  t.deepEqual(podsOf(cp), ['kube-apiserver-cp']);
  t.like(cp.tree(), { '/var/lib/etcd/snapshot.db': 'mine', [DATA]: undefined });
});

for (const command of ['init', 'reset']) {
  test.serial(`the data of an etcd that may still run stays, until the next ${command} clears it`, async (t) => {
    const cp = await fakeWorld(t).machine('cp');
    refuseRemoval(cp, { 'etcd-cp': 100 });
    await t.throwsAsync(cp.init({}, BAD_FLAG), { code: 'UNDO_FAILED' });
    const data = cp.read(DATA);
    await pass(100_000);
    await cp[command]();
    t.not(cp.tree()[DATA], data);
  });
}

test.serial('data that was there before the launch is never removed', async (t) => {
  const files = { '/var/lib/etcd/member/wal/0.wal': 'old' };
  const cp = await fakeWorld(t).machine('cp', { files });
  await t.throwsAsync(cp.init({ '--ignore-preflight-errors': ['DirAvailable--var-lib-etcd'] }, BAD_FLAG), {
    code: 'CONTROL_PLANE_FAILED',
  });
  t.like(cp.tree(), files);
});

test.serial('a reset outwaits a starting pod and warns of one that stays, past its deadline too', async (t) => {
  const { cp1 } = await fakeCluster(t);
  refuseRemoval(cp1, { 'etcd-cp1': 7, 'kube-apiserver-cp1': Infinity });
  const { warnings } = await cp1.reset({ '--timeout': '2s' });
  t.deepEqual(podsOf(cp1), ['kube-apiserver-cp1']);
  t.deepEqual(warnings.slice(1), [`Cannot remove the pod kube-system/kube-apiserver-cp1: ${STARTING}`]);
});

test.serial('a signal ends the attempts of a reset', async (t) => {
  const { cp1 } = await fakeCluster(t);
  refuseRemoval(cp1, { 'etcd-cp1': Infinity });
  const interruption = new AbortController();
  setTimeout(() => interruption.abort(new Error('interrupted')), 2000);
  cp1.intercept = (context) => ({ ...context, signal: interruption.signal });
  t.like(await outcome(cp1.reset()), { error: { message: 'interrupted' } });
  t.true(DATA in cp1.tree());
});

test.serial('a restart removes the old sandbox, though the kubelet is starting a container in it', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const sandboxOf = () => cp1.pods.sandboxes.get('kube-apiserver-cp1').id;
  const before = sandboxOf();
  refuseRemoval(cp1, { 'kube-apiserver-cp1': 1 });
  await cp1.renew(['apiserver']);
  t.not(sandboxOf(), before);
});

test.serial('a restart goes on in the old sandbox if the runtime never removes that', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const before = cp1.pods.running('kube-apiserver').id;
  refuseRemoval(cp1, { 'kube-apiserver-cp1': Infinity });
  await cp1.renew(['apiserver']);
  t.not(cp1.pods.running('kube-apiserver').id, before);
});
