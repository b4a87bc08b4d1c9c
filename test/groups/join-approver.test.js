import test from 'ava';
import { CSRS_PATH } from '../../src/kube/objects.ts';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import {
  APPROVING,
  BINDING,
  destroy,
  groupCluster,
  requestNames,
  startGroups,
  withDaemon,
} from '../helpers/fake-groups.js';
import { succeed } from '../helpers/fake-upgrade.js';

const isOpen = (api) => api.get(BINDING).subjects.length > 0;
const groupsProbe = async (machine) => (await outcome(machine.status())).probes.find(({ name }) => name === 'groups');
const UNSET = { '--unset': ['daemon.approveJoins'] };

test.serial('a token never has automatic approval, and a join waits for the daemon', async (t) => {
  const world = fakeWorld(t);
  const [cp1, w1] = [await world.machine('cp1'), await world.machine('w1')];
  const making = cp1.init(JOINABLE, withDaemon(APPROVING));
  while (!cp1.pods.running('etcd')?.cluster) await pass(10);
  const writes = [];
  cp1.pods.running('etcd').cluster.store.events.on('change', (path, { object }) => {
    if (path === BINDING) writes.push(object.subjects);
    if (path.endsWith('bootstrap-token-abcdef')) writes.push('token');
  });
  await making;
  t.deepEqual(writes, [[], 'token']);

  t.like(await outcome(w1.join()), { error: { code: 'CSR_PENDING' } });
  t.like(await groupsProbe(cp1), { outcome: 'fail' });
  t.regex((await groupsProbe(cp1)).observed, /^Nobody approves joins/);
  await startGroups(t, cp1);
  await w1.join();
  t.like(await groupsProbe(cp1), { outcome: 'pass', observed: 'Joins are approved by cp1' });
  t.false((await cp1.init(JOINABLE, withDaemon(APPROVING))).changed);
});

test.serial('a token gets no living name, none of a control plane, and none outside the pattern', async (t) => {
  const daemon = { approveJoins: { namePattern: 'w\\d|cp\\d' } };
  const { api, world, patchNode, markSilent } = await groupCluster(t, daemon, 'cp2', 'w1');
  markSilent('cp2');
  const requests = await requestNames(api, 'w1', 'cp2', 'db1', 'w2');
  await pass(15_000);
  t.deepEqual(
    requests.map((request) => request()),
    [
      'w1 is a living node',
      'cp2 is a control plane, which joins with the certificate key',
      'the name "db1" does not match daemon.approveJoins.namePattern',
      'issued',
    ],
  );
  // Without a pod network, a living node is not Ready, and only the approver can tell.
  patchNode('w1', { status: { conditions: [{ type: 'Ready', status: 'False' }] } });
  const { error } = await outcome((await world.machine('w1')).join());
  t.like(error, {
    code: 'NODE_NAME_IN_USE',
    message: "This node's name is taken. Denied by nodeboot: w1 is a living node",
  });
  t.like(await outcome((await world.machine('db1')).join()), { error: { code: 'CSR_DENIED' } });
});

test.serial('three approvers give a name once, and hold it for its owner to register', async (t) => {
  const { api } = await groupCluster(t, APPROVING, 'cp2', 'cp3');
  const [first, second] = await requestNames(api, 'w1', 'w1');
  await pass(3000);
  t.deepEqual([first(), second()].filter((state) => state === 'issued').length, 1);
  const [late] = await requestNames(api, 'w1');
  await pass(45_000);
  t.is(late(), 'pending');
  await pass(20_000);
  t.is(late(), 'issued');
});

test.serial('a name whose Lease has stopped is held, and then approved', async (t) => {
  const { api, w1, w2, markSilent } = await groupCluster(t, APPROVING, 'w1', 'w2');
  await pass(60_000);
  await Promise.all([w1, w2].map(destroy));
  const requests = await requestNames(api, 'w1', 'w2');
  const states = async (ms) => (await pass(ms), requests.map((request) => request()));
  t.deepEqual(await states(20_000), ['pending', 'pending']);
  markSilent('w2');
  t.deepEqual(await states(3000), ['pending', 'issued']);
  t.deepEqual(await states(20_000), ['issued', 'issued']);
});

test.serial('a control plane signs for its own kubelet, and one without the setting opens nothing', async (t) => {
  const { api, world, cp1 } = await groupCluster(t, APPROVING);
  await cp1.stopGroups();
  const cp2 = await world.machine('cp2');
  // A slow disk: the kubelet's key is made long before the CA is there to sign for it.
  cp2.intercept = ({ host, ...context }) => {
    const write = (...args) => pass(50).then(() => host.target.write(...args));
    return { ...context, host: { ...host, target: { ...host.target, write } } };
  };
  await cp2.join(AS_CONTROL_PLANE);
  t.deepEqual(api.list(CSRS_PATH), []);
  await startGroups(t, cp2);
  await cp2.init({}, { ClusterConfiguration: false });
  await cp2.init({}, { ClusterConfiguration: false }, { phase: 'bootstrap-token' });
  await succeed(cp2, 'upgrade apply phase bootstrap-token');
  await cp1.init(JOINABLE);
  t.false(isOpen(api));
  t.deepEqual((await outcome(cp2.status())).drift, []);
});

test.serial('the daemon closes a binding that another tool has opened or deleted', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const api = await cp1.api();
  const kubeadms = api.get(BINDING);
  await cp1.init(JOINABLE, withDaemon(APPROVING));
  api.put(BINDING, kubeadms);
  t.regex((await groupsProbe(cp1)).observed, /in spite of daemon.approveJoins/);
  await startGroups(t, cp1);
  for (const change of [() => api.put(BINDING, kubeadms), () => api.delete(BINDING)]) {
    change();
    await pass(3000);
    t.false(isOpen(api));
  }
});

test.serial('automatic approval comes back when the last control plane gives the setting up', async (t) => {
  const { api, world, cp1, cp2 } = await groupCluster(t, APPROVING, 'cp2');
  await cp1.stopGroups();
  await cp1.init({ ...JOINABLE, ...UNSET });
  t.false(isOpen(api));
  // As after an edit of /etc/nodeboot, which only the daemon applies.
  await cp2.stopGroups();
  const state = JSON.parse(cp2.read('/var/lib/nodeboot/state.json'));
  delete state.inputs.NodebootConfiguration.daemon;
  cp2.write({ '/var/lib/nodeboot/state.json': JSON.stringify(state) });
  await startGroups(t, cp2);
  t.true(isOpen(api));
  t.deepEqual(api.get(BINDING).metadata.annotations, {});
  t.is(cp2.tree()['/etc/kubernetes/pki/kubeadm-certs.key'], undefined);
  t.is((await (await world.machine('db1')).join()).nodeName, 'db1');
  t.is(await groupsProbe(cp1), undefined);
});

test.serial('a replacement waits until the Node of a destroyed machine is no longer Ready', async (t) => {
  const { world, w1, markSilent } = await groupCluster(t, {}, 'w1');
  await destroy(w1);
  const next = await world.machine('w1');
  t.like(await outcome(next.join({ '--dry-run': true })), { error: { code: 'NODE_NAME_IN_USE' } });
  t.false(next.said(/unless it has just gone/)());
  t.like(await outcome(next.join()), { error: { code: 'NODE_NAME_IN_USE' } });
  const [{ changed }] = await Promise.all([next.join(), pass(50_000).then(() => markSilent('w1'))]);
  t.true(changed);
});

test.serial('a join that may read the Lease refuses a living name at its next renewal', async (t) => {
  const { world } = await groupCluster(t, APPROVING, 'w1');
  const { error, timings } = await outcome((await world.machine('w1')).join());
  t.is(error.code, 'NODE_NAME_IN_USE');
  t.true(timings.total < 15_000);
});
