// Rollouts of reboots, on fake machines.
import test from 'ava';
import { pass } from '../helpers/fake-clock.js';
import { haCluster, outagesDuring } from '../helpers/fake-ha.js';
import * as fake from '../helpers/fake-rollout.js';
import { during, resultOf, succeed } from '../helpers/fake-upgrade.js';

const { addPod, marksIn, nodeIn, podsIn, rolloutCluster, setBudget, statesOf, until } = fake;
const REBOOT = 'rollout reboot -y --kubeconfig /srv/admin.conf';

const rebootsOf = (...machines) => machines.map(({ reboots = 0 }) => reboots);

/** A machine outside the cluster, with an administrator's kubeconfig. */
const laptopOf = ({ world, cp1 }) =>
  world.machine('laptop', { files: { '/srv/admin.conf': cp1.read('/etc/kubernetes/admin.conf') } });

test.serial('each node is drained and reboots, one control plane at a time and under the one lock', async (t) => {
  const cluster = await haCluster(t, { workers: ['w1'] });
  const { world, cp1, cp2, cp3, w1, api } = cluster;
  const laptop = await laptopOf(cluster);
  addPod(api, 'web', 'w1');
  setBudget(api, 1);
  const holders = new Set();
  const lock = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeboot-disruption';
  const look = () => cp2.reboots && !cp2.kubelet.active && holders.add(api.get(lock)?.spec.holderIdentity);
  const { result, outages } = await outagesDuring(world, () => during(() => succeed(laptop, REBOOT), look));
  t.deepEqual(statesOf(result), ['cp1 done', 'cp2 done', 'cp3 done', 'w1 done']);
  t.deepEqual(
    [outages, rebootsOf(cp1, cp2, cp3, w1)],
    [
      ['cp1', 'cp2', 'cp3'],
      [1, 1, 1, 1],
    ],
  );
  t.regex([...holders].join(), /^the reboot of cp2[^,]*$/);
  t.deepEqual([podsIn(api), marksIn(api)], [[], []]);
  await succeed(cp1, 'status --cluster');
});

test.serial('--if-required reboots the nodes that need it, also where the daemon has yet to notice', async (t) => {
  const { cp1, w1, w2, w3 } = await rolloutCluster(t, 'w1', 'w2', 'w3');
  for (const machine of [w1, w3]) machine.write({ '/run/reboot-required': '' });
  await w1.reconcile();
  const result = await succeed(cp1, 'rollout reboot --if-required -y');
  t.deepEqual(statesOf(result), ['cp1 current', 'w1 done', 'w2 current', 'w3 done']);
  t.false((await succeed(cp1, 'rollout reboot --if-required -y')).changed);
  t.deepEqual(rebootsOf(cp1, w1, w2, w3), [0, 1, 0, 1]);
});

test.serial('a node that does not return stops the rollout, and the same command goes on from there', async (t) => {
  const cluster = await rolloutCluster(t, 'w1', 'w2');
  const { cp1, w1, w2, api } = cluster;
  const laptop = await laptopOf(cluster);
  w1.staysOff = true;
  const result = await resultOf(laptop, `${REBOOT} --timeout 2m`);
  t.like(result, { ok: false, rollout: { failure: { nodeName: 'w1', code: 'NODE_SILENT' } } });
  t.deepEqual([rebootsOf(cp1, w1, w2), nodeIn(api, 'w1').spec.unschedulable], [[1, 1, 0], true]);

  w1.staysOff = false;
  await w1.reboot();
  await until(() => /done/.test(nodeIn(api, 'w1').metadata.annotations['nodeboot/rollout']));
  await succeed(laptop, `${REBOOT} --timeout 2m`);
  t.deepEqual(rebootsOf(cp1, w1, w2), [1, 2, 1]);
});

test.serial('a node that returns broken stops the rollout with its cause', async (t) => {
  const { cp1, w1, w2, api } = await rolloutCluster(t, 'w1', 'w2');
  for (const machine of [w1, w2]) machine.write({ '/run/reboot-required': '' });
  w1.onBoot = () => (w1.kubeletError = () => 'Error: failed to run Kubelet: cgroup v1 is not supported');
  const result = await resultOf(cp1, 'rollout reboot --if-required -y --timeout 2m');
  t.regex(result.error.message, /w1: It has rebooted, and is not healthy\. .*cgroup v1 is not supported/);
  t.deepEqual([rebootsOf(w1, w2), nodeIn(api, 'w1').spec.unschedulable], [[1, 0], true]);
});

test.serial(
  'a node whose kube-proxy has yet to start is waited for, and one whose fails stops the rollout',
  async (t) => {
    const { cp1, w1, api } = await rolloutCluster(t, 'w1');
    const setProxy = (reason) =>
      api.put('/api/v1/namespaces/kube-system/pods/kube-proxy', {
        metadata: { name: 'kube-proxy', namespace: 'kube-system', labels: { 'k8s-app': 'kube-proxy' } },
        spec: { nodeName: 'w1', containers: [{ name: 'kube-proxy' }] },
        status: { containerStatuses: [{ name: 'kube-proxy', image: 'proxy:1', state: { waiting: { reason } } }] },
      });
    w1.write({ '/run/reboot-required': '' });
    w1.onBoot = () => (setProxy('ContainerCreating'), pass(30_000).then(() => setProxy('ImagePullBackOff')));
    const result = await resultOf(cp1, 'rollout reboot --if-required -y --timeout 1m');
    t.regex(result.error.message, /not healthy\. .*kube-proxy cannot get its image/);
  },
);

test.serial('a node whose daemon would not start at boot is not rebooted', async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1');
  w1.write({ '/run/reboot-required': '' });
  w1.services.nodeboot.enabled = false;
  const result = await resultOf(cp1, 'rollout reboot --if-required -y');
  t.regex(result.error.message, /w1: .*The service nodeboot would not start at boot/);
  t.deepEqual([rebootsOf(w1), marksIn(api)], [[0], []]);
});

for (const [title, names] of [
  ['the only control plane', []],
  ['one of three', ['cp2', 'cp3']],
])
  test.serial(`run on ${title}, that host reboots last, and the daemons finish the rollout`, async (t) => {
    const { world, cp1, w1, api } = await rolloutCluster(t, ...names, 'w1');
    for (const machine of world.machines) machine.catchesUp = true;
    t.like(await resultOf(cp1, 'rollout reboot -y'), { exitCode: 4, error: { code: 'ROLLOUT_HANDED_OVER' } });
    t.deepEqual(rebootsOf(cp1, w1), [0, 1]);
    await until(() => cp1.reboots && cp1.kubelet.active && /"done"/.test(api.get(fake.RECORD).data['rollout.json']));
    await world.settle();
    t.deepEqual([rebootsOf(...world.machines), marksIn(await cp1.api())], [world.machines.map(() => 1), []]);
    t.is((await succeed(cp1, 'rollout status')).rollout.phase, 'done');
  });
