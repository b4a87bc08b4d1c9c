import test from 'ava';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster } from '../helpers/fake-control-plane.js';

const COMPONENTS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];
const podsOf = (machine) => Object.keys(machine.snapshot().pods).sort();

test.serial('init makes a control plane that serves, and a second run changes nothing', async (t) => {
  const { cp1 } = await fakeCluster(t);
  t.deepEqual(cp1.podStarts.toSorted(), COMPONENTS);
  t.like((await cp1.api()).get('/api/v1/nodes/cp1').spec.taints, [{ key: 'node-role.kubernetes.io/control-plane' }]);
  t.like(await cp1.status(), { problems: [], drift: [] });

  const before = cp1.snapshot();
  t.like(await cp1.init(JOINABLE), { changed: false });
  t.like(await cp1.daemonPass(), { changed: false, daemon: { phase: 'member' } });
  t.deepEqual(cp1.snapshot(), before);
  t.deepEqual([cp1.kubelet.starts, cp1.podStarts.length], [1, 4]);
});

test.serial('a control plane and a worker join, and leave again', async (t) => {
  const { cp1, cp2, w1 } = await fakeCluster(t, 'cp2', 'w1');
  t.deepEqual(cp1.members(), ['cp1', 'cp2']);
  t.deepEqual(
    podsOf(cp2),
    COMPONENTS.map((name) => `${name}-cp2`),
  );
  for (const machine of [cp1, cp2, w1]) t.deepEqual((await machine.status()).problems, []);
  t.false((await cp2.join(AS_CONTROL_PLANE)).changed);
  t.false((await w1.join()).changed);

  for (const machine of [cp2, w1]) {
    await machine.reset();
    t.deepEqual(podsOf(machine), []);
    t.deepEqual(
      Object.keys(machine.tree()).filter((path) => /^\/(etc\/kubernetes|var\/lib)\//.test(path)),
      [],
    );
  }
  t.deepEqual(cp1.members(), ['cp1']);
  t.truthy(await cp1.api());
});

test.serial('certs renew restarts every component on new certificates', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const before = cp1.read('/etc/kubernetes/pki/apiserver.crt');
  await cp1.renew();
  t.not(cp1.read('/etc/kubernetes/pki/apiserver.crt'), before);
  t.deepEqual(cp1.podStarts.slice(4).sort(), COMPONENTS);
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial("the fake etcd needs a quorum, and its data file answers to the host's grep", async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  const grep = (...args) => cp1.context().host.exec.run('grep', [...args, '/var/lib/etcd/member/snap/db']);
  t.like(await grep('-qaF', '/registry/namespaces/kube-system'), { exitCode: 0 });
  const { stdout } = await grep('-aoE', '-e', '\\{"id":[0-9]+,[^}]*\\}');
  t.like(
    stdout.split('\n').map((line) => JSON.parse(line)),
    [
      { name: 'cp1', peerURLs: ['https://10.0.0.11:2380'] },
      { isLearner: true, peerURLs: ['https://10.0.0.12:2380'] },
    ],
  );

  cp2.isCutOff = true;
  t.falsy(await cp1.api());
  cp2.isCutOff = false;
  await pass(1000);
  t.truthy(await cp1.api());
});
