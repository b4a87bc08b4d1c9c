// A join that meets what an earlier machine, or an earlier life of this one, has left in the cluster.
import test from 'ava';
import { mergeFields } from '../../src/support/data.ts';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster, outcome } from '../helpers/fake-control-plane.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

async function patchNode(cp1, name, patch) {
  const [api, path] = [await cp1.api(), `/api/v1/nodes/${name}`];
  api.put(path, mergeFields(api.get(path), patch));
}

const DEAD = { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } };
const inheritedOf = ({ warningDetails }) =>
  warningDetails.flatMap(({ code, message }) => (code === 'NODE_INHERITED' ? message : []));

test.serial("a machine that takes a dead Node's name is told of the cordon and labels, once", async (t) => {
  const { world, cp1, w1 } = await fakeCluster(t, 'w1');
  await w1.join({ '--node-label': ['earlier=1'] });
  w1.isCutOff = true;
  const labels = { disk: 'ssd', pool: 'old', 'kubernetes.io/os': 'linux' };
  await patchNode(cp1, 'w1', { ...DEAD, metadata: { labels }, spec: { unschedulable: true } });
  const successor = await world.machine('w1');
  t.deepEqual(inheritedOf(await successor.join({ '--node-label': ['pool=new'] })), [
    'This machine takes over the Node w1 from before, with its cordon, so no new pod is scheduled here, and its labels disk=ssd. To end that: kubectl uncordon w1 && kubectl label node w1 disk-',
  ]);
  t.deepEqual(inheritedOf(await successor.join({ '--node-label': ['pool=new'] })), []);
});

test.serial(
  "every hint about a dead control plane's name is `nodeboot remove`, and no worker gets its Node",
  async (t) => {
    const { world, cp1, cp3 } = await fakeCluster(t, 'cp2', 'cp3');
    cp3.isCutOff = true;
    const successor = await world.machine('cp3');
    const assertRefused = async (options, message) => {
      const before = successor.snapshot();
      const { error } = await outcome(successor.join(options));
      t.regex(error?.message ?? 'It joined', message);
      t.regex(error.hint, /nodeboot remove cp3/);
      t.notRegex(error.hint, /kubectl delete/);
      t.deepEqual([error.exitCode, successor.snapshot()], [5, before]);
    };
    for (const options of [{}, AS_CONTROL_PLANE]) await assertRefused(options, /is a Ready node named cp3/);
    await patchNode(cp1, 'cp3', DEAD);
    await assertRefused({ '--taint': ['a=b:NoSchedule'] }, /is a control plane's, and this join is a worker's/);
    await assertRefused(AS_CONTROL_PLANE, /etcd has a member cp3/);
    await succeed(cp1, 'remove cp3 -y');
    t.deepEqual(inheritedOf(await successor.join()), []);
  },
);

test.serial('a control plane whose member was removed is told so at once, and its hint works', async (t) => {
  const { world, cp1, cp2, cp3 } = await fakeCluster(t, 'cp2', 'cp3');
  await succeed(cp2, 'remove cp1 -y --ignore-preflight-errors NodeAlive');
  await succeed(cp2, 'remove cp3 -y --ignore-preflight-errors NodeAlive');
  await world.settle();
  for (const [machine, run] of [
    [cp3, () => outcome(cp3.join(AS_CONTROL_PLANE))],
    [cp3, () => resultOf(cp3, 'upgrade node')],
    [cp1, () => outcome(cp1.init(JOINABLE))],
  ]) {
    const [before, began] = [machine.snapshot().files, Date.now()];
    const { error } = await run();
    t.is(error?.code, 'ETCD_MEMBER_REMOVED', error?.message);
    t.regex(error.message, /which goes on with cp2\./);
    t.deepEqual([machine.snapshot().files, Date.now() - began < 15_000], [before, true]);
  }
  t.true((await cp3.reset()).left.includes('The Node object: nodeboot remove cp3'));
  await cp3.join(AS_CONTROL_PLANE);
  t.deepEqual(cp2.members(), ['cp2', 'cp3']);
});

test.serial('one whose etcd is merely down is repaired', async (t) => {
  const { cp3 } = await fakeCluster(t, 'cp2', 'cp3');
  cp3.pods.running('etcd').exit(137, '');
  await cp3.join(AS_CONTROL_PLANE);
  t.deepEqual(cp3.members(), ['cp1', 'cp2', 'cp3']);
});
