import test from 'ava';
import { NodebootError } from '../../src/index.ts';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { makeTree, readTree } from '../helpers/tree.js';

const SUCCESS = { '--success-file': '/etc/joined' };

test.serial('only a whole join writes the success file', async (t) => {
  const w1 = await (await fakeCluster(t)).world.machine('w1');
  for (const phase of ['preflight', 'kubelet-start', 'kubelet-wait-bootstrap']) {
    await w1.join(SUCCESS, {}, { phase });
    t.false('/etc/joined' in w1.tree(), phase);
  }
  await w1.join(SUCCESS);
  t.true('/etc/joined' in w1.tree());
});

test.serial('only a whole init does', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  await cp1.init({ ...SUCCESS, '--dry-run': true });
  for (const phase of ['preflight', 'certs/ca']) await cp1.init(SUCCESS, {}, { phase });
  t.false('/etc/joined' in cp1.tree());
  await cp1.init(SUCCESS);
  t.true('/etc/joined' in cp1.tree());
});

test.serial('a phase does not delete the token that the whole command needs', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  w1.write({ '/etc/token': 'secret' });
  await w1.join({}, { NodebootConfiguration: { deleteOnSuccess: ['/etc/token'] } }, { phase: 'preflight' });
  t.true('/etc/token' in w1.tree());
});

const FILTERS = {
  '--configure-only': (t, machine) => [{ configureOnly: true }, machine.tree],
  '--root': (t, machine, root = makeTree(t)) => [{ configureOnly: false, root }, () => readTree(root)],
};

for (const [filter, make] of Object.entries(FILTERS)) {
  test.serial(`a phase of join with ${filter} writes that phase's files alone`, async (t) => {
    const w1 = await fakeWorld(t).machine('w1');
    const [how, tree] = make(t, w1);
    const before = tree();
    t.false((await w1.configure({}, {}, { ...how, phase: 'preflight' })).changed);
    t.false((await w1.configure({ '--skip-phases': ['kubelet-start'] }, {}, how)).changed);
    t.deepEqual(tree(), before);
    await w1.configure({}, {}, { ...how, phase: 'kubelet-start' });
    t.true('/var/lib/kubelet/config.yaml' in tree());
    t.is(w1.kubelet.starts, 0);
  });

  test.serial(`so does a phase of init with ${filter}`, async (t) => {
    const cp1 = await fakeWorld(t).machine('cp1');
    const [how, tree] = make(t, cp1);
    const before = tree();
    t.false((await cp1.init({}, {}, { ...how, phase: 'preflight' })).changed);
    t.deepEqual(tree(), before);
    const { changes } = await cp1.init({}, {}, { ...how, phase: 'etcd/local' });
    t.deepEqual(changes, [{ action: 'write', target: '/etc/kubernetes/manifests/etcd.yaml' }]);
    t.is(cp1.kubelet.starts, 0);
  });
}

test.serial('a plain join on the control plane that init made leaves it one', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const { pods } = cp1.snapshot();
  await cp1.join();
  t.deepEqual((await cp1.status()).problems, []);
  await cp1.init(JOINABLE);
  await world.settle();
  t.deepEqual([cp1.snapshot().pods, cp1.podStarts.length, cp1.kubelet.starts], [pods, 4, 1]);
});

test.serial('so does a plain join on a control plane that joined', async (t) => {
  const { cp2 } = await fakeCluster(t, 'cp2');
  await cp2.join();
  t.deepEqual([cp2.podStarts.length, cp2.kubelet.starts], [4, 1]);
  cp2.remove('/etc/kubernetes/manifests/kube-scheduler.yaml');
  const { drift } = await outcome(cp2.status());
  t.deepEqual(
    drift.map(({ target }) => target),
    ['/etc/kubernetes/manifests/kube-scheduler.yaml'],
  );
  await cp2.join(AS_CONTROL_PLANE);
  t.deepEqual((await cp2.status()).problems, []);
});

test.serial('changed is true exactly when a change is listed', async (t) => {
  const { cp1, cp2, w1 } = await fakeCluster(t, 'cp2', 'w1');
  const withoutUpload = { ...JOINABLE, '--upload-certs': undefined };
  const runs = [
    () => cp1.init({ ...withoutUpload, '--dry-run': true }),
    () => cp1.init(withoutUpload),
    () => cp1.init(JOINABLE),
    () => cp2.join({ ...AS_CONTROL_PLANE, '--wait': 'ready' }),
    () => w1.join({ '--taint': ['pool=db:NoSchedule'] }),
    () => w1.join({ '--reserve': 'none' }),
    () => (w1.remove('/var/lib/nodeboot'), w1.join()),
    () => w1.daemonPass(),
  ];
  const wrong = [];
  for (const run of runs) {
    const { changed, changes } = await run();
    if (changed !== changes.length > 0) wrong.push(String(run));
  }
  t.deepEqual(wrong, []);
});

test.serial('a join that fails on a read-only folder names only that', async (t) => {
  const w1 = await (await fakeCluster(t)).world.machine('w1');
  const { write } = w1.disk;
  w1.disk.write = async (path, ...rest) => {
    if (!path.startsWith('/etc/kubernetes/')) return write(path, ...rest);
    // By then the request for the certificate is under way.
    await pass(1);
    throw new NodebootError('FILE_ERROR', `Cannot write ${path}: the file system is read-only`, '');
  };
  await t.throwsAsync(w1.join(), { code: 'FILE_ERROR', message: /read-only/ });
  await pass(5000);
  t.deepEqual(
    w1.lines.filter((line) => /Cannot reach|Waiting/.test(line)),
    [],
  );
});
