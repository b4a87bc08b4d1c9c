import test from 'ava';
import { CriError } from '../../src/host/cri/cri.ts';
import { TimedOut } from '../../src/support/waiting.ts';
import { asFirstLaunch } from '../../src/workflows/control-plane/first-launch.ts';
import { sandboxSteps } from '../../src/workflows/reset/sandboxes.ts';
import { controlPlane } from '../helpers/control-plane.js';
import { CONTAINERD_SOCKET, fakeMachine } from '../helpers/fake-host.js';

const STARTING = "container is in starting state, can't be removed";
const DATA = '/var/lib/etcd/member/snap/db';
const criSocket = `unix://${CONTAINERD_SOCKET}`;
const node = { ...controlPlane({}), nodeName: 'cp' };

/** A runtime whose pods each refuse removal for some seconds, on a clock that each refusal or list moves on. */
async function hostWithPods(t, secondsByPod, { files, lists = [[]], signal = new AbortController().signal } = {}) {
  let seconds = 0;
  performance.now = () => seconds * 1000;
  t.teardown(() => delete performance.now);

  const machine = await fakeMachine(t, { files });
  const pods = new Set(Object.keys(secondsByPod));
  const run = machine.context({ signal });
  const connect = run.host.cri;
  const kubeletRanAt = [];
  run.host.cri = async (socket) => ({
    ...(await connect(socket)),
    listSandboxes: async () => [...pods].map((name) => ({ id: name, name, namespace: 'kube-system' })),
    async listContainers() {
      kubeletRanAt.push(machine.kubelet.active);
      const states = lists[Math.min(seconds, lists.length - 1)];
      seconds += 1;
      const etcd = { name: 'etcd', pod: 'etcd-cp', namespace: 'kube-system' };
      return Object.entries(states).map(([id, state]) => ({ ...etcd, id, state }));
    },
    async removeSandbox(id) {
      if (seconds >= secondsByPod[id]) return void pods.delete(id);
      seconds += secondsByPod[id] === Infinity ? 60 : 1;
      throw new CriError('failed', STARTING);
    },
  });
  const failLaunch = () =>
    asFirstLaunch(run, { node, criSocket, wanted: { etcd: {} }, present: {}, kubelet: {} }, async () => {
      machine.write({ [DATA]: 'new' });
      throw new Error('bad flag');
    });
  const resetPods = async () => {
    for (const step of await sandboxSteps(run, { criSocket })) await step.perform();
  };
  return { machine, left: () => [...pods], failLaunch, resetPods, kubeletRanAt };
}

test.serial('a failed first launch outwaits pods that are still starting, also after a signal', async (t) => {
  const pods = { 'etcd-cp': 2, 'kube-apiserver-cp': 12, 'etcd-other': 0 };
  const { machine, left, failLaunch } = await hostWithPods(t, pods, { signal: AbortSignal.abort() });
  await t.throwsAsync(failLaunch, { message: 'bad flag' });
  t.deepEqual(left(), ['etcd-other']);
  t.false(Object.keys(machine.tree()).some((path) => path.startsWith('/var/lib/etcd')));
});

const LULLS = {
  'once its pod runs': [[{}, { a: 'other' }, { a: 'running' }], 3],
  'once a crashing pod is in back-off': [[{ a: 'exited' }, { a: 'exited', b: 'other' }, { b: 'exited' }], 3],
  'after five seconds if its pod never starts': [[{}], 5],
};

for (const [when, [lists, looks]] of Object.entries(LULLS)) {
  test.serial(`the kubelet of a failed first launch is stopped ${when}`, async (t) => {
    const files = { '/etc/kubernetes/manifests/etcd.yaml': 'kind: Pod' };
    const { machine, failLaunch, kubeletRanAt } = await hostWithPods(t, {}, { files, lists });
    Object.assign(machine.kubelet, { active: true, pid: 1 });
    await t.throwsAsync(failLaunch, { message: 'bad flag' });
    t.deepEqual(kubeletRanAt, Array(looks).fill(true));
    t.false(machine.kubelet.active);
  });
}

test.serial("a pod that stays is a failed undo, which spares neither the others nor etcd's data", async (t) => {
  const files = { '/var/lib/etcd/snapshot.db': 'mine' };
  const { machine, left, failLaunch } = await hostWithPods(
    t,
    { 'etcd-cp': 1, 'kube-apiserver-cp': Infinity },
    { files },
  );
  const error = await t.throwsAsync(failLaunch, { code: 'UNDO_FAILED', message: /^bad flag\n.*starting state/ });
  t.notRegex(error.hint, /etcd/);
  t.deepEqual(left(), ['kube-apiserver-cp']);
  t.like(machine.tree(), { ...files, [DATA]: undefined });
});

test.serial('the data of an etcd that may still run stays, and the hint names it', async (t) => {
  const { machine, failLaunch } = await hostWithPods(t, { 'etcd-cp': Infinity });
  const error = await t.throwsAsync(failLaunch, { code: 'UNDO_FAILED' });
  t.regex(error.hint, /'nodeboot reset' and remove \/var\/lib\/etcd,/);
  t.is(machine.read(DATA), 'new');
});

test.serial('data that was there before the launch is never removed', async (t) => {
  const files = { '/var/lib/etcd/member/wal/0.wal': 'old' };
  const { machine, failLaunch } = await hostWithPods(t, { 'etcd-cp': 0 }, { files });
  await t.throwsAsync(failLaunch, { message: 'bad flag' });
  t.like(machine.tree(), files);
});

test.serial('a reset outwaits a starting pod and warns of one that stays, past its deadline too', async (t) => {
  const signal = AbortSignal.abort(new TimedOut());
  const { machine, left, resetPods } = await hostWithPods(t, { starting: 7, stuck: Infinity, last: 0 }, { signal });
  await resetPods();
  t.deepEqual(left(), ['stuck']);
  t.deepEqual(machine.lines, [`Cannot remove the pod kube-system/stuck: ${STARTING}`]);
});

test.serial('a signal ends the attempts of a reset', async (t) => {
  const signal = AbortSignal.abort(new Error('interrupted'));
  const { resetPods } = await hostWithPods(t, { stuck: Infinity }, { signal });
  await t.throwsAsync(resetPods, { message: 'interrupted' });
});
