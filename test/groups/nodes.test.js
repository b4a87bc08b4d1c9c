import test from 'ava';
import { HOLLOW } from '../../src/kube/objects.ts';
import { UPDATE_LABEL } from '../../src/rollout/node-labels.ts';
import { pass, skip } from '../helpers/fake-clock.js';
import { configOf } from '../helpers/fake-control-plane.js';
import { groupCluster, withDaemon } from '../helpers/fake-groups.js';

const NODES = '/api/v1/nodes';
const ROLE = 'node-role.kubernetes.io/';
const MINUTE = 60_000;
const rolesOf = (api, name) =>
  Object.keys(api.get(`${NODES}/${name}`).metadata.labels).flatMap((key) => key.split(ROLE).slice(1));

test.serial('a node gets the allowed roles that it asks for, and loses those that it no longer does', async (t) => {
  const { api, world, patchNode } = await groupCluster(t, { nodeRoles: ['worker', 'gpu', 'edge'] });
  const w1 = await world.machine('w1');
  const waiting = ({ warnings }) => warnings.filter((text) => text.includes('role'));
  t.deepEqual(waiting(await w1.join({ '--node-role': ['worker', 'gpu'] })), []);
  t.deepEqual(rolesOf(api, 'w1'), ['worker', 'gpu']);
  t.false((await w1.join({ '--node-role': ['worker', 'gpu'] })).changed);

  patchNode('w1', { metadata: { labels: { [`${ROLE}edge`]: '', [`${ROLE}suspect`]: '' } } });
  t.regex(waiting(await w1.join({ '--node-role': ['worker', 'db'] })).join(), /does not have the role db yet/);
  t.deepEqual(rolesOf(api, 'w1'), ['worker', 'edge', 'suspect']);

  const annotations = { 'nodeboot/roles': 'control-plane,master', 'nodeboot/granted-roles': 'worker,suspect' };
  patchNode('w1', { metadata: { annotations } });
  await pass(1000);
  t.deepEqual(rolesOf(api, 'w1'), ['edge', 'suspect']);
});

test.serial('bad settings are refused', (t) => {
  const refused = (message, given, daemon) =>
    t.throws(() => configOf('join', given, daemon && withDaemon(daemon)), { message });
  refused(/only 'init' and 'join --control-plane' give the role master/, { '--node-role': ['master'] });
  refused(/expected a name such as worker/, { '--node-role': ['a/b'] });
  refused(/the role control-plane/, {}, { nodeRoles: ['control-plane'] });
  refused(/expected a namePattern/, {}, { approveJoins: {} });
  refused(/expected after/, {}, { deleteDeadNodes: { maxAtOnce: 1 } });
  for (const maxAtOnce of [0, '0%', '51%', '1.5'])
    refused(/1% to 50%/, {}, { deleteDeadNodes: { after: '5m', maxAtOnce } });
});

/** Twenty workers that are only Nodes. `set` gives some a status, and `gone` names those that were deleted. */
async function fleet(t, rules, ...others) {
  const cluster = await groupCluster(t, { deleteDeadNodes: { after: '3m', ...rules } }, ...others);
  const { api } = cluster;
  const names = Array.from({ length: 20 }, (_, index) => `w${index}`);
  const set = (status, chosen, labels) => {
    for (const name of chosen) {
      const metadata = { ...api.get(`${NODES}/${name}`)?.metadata, name, labels };
      api.put(`${NODES}/${name}`, { metadata, status: { conditions: [{ type: 'Ready', status }] } });
    }
  };
  set('True', names);
  return {
    ...cluster,
    set,
    gone: async (ms) => (await pass(ms), names.filter((name) => !api.get(`${NODES}/${name}`))),
  };
}

test.serial('three control planes delete a few dead workers after their time, and none in a partition', async (t) => {
  const { set, gone, cp1 } = await fleet(t, {}, 'cp2', 'cp3');
  set('Unknown', ['w1', 'w2']);
  t.deepEqual(await gone(2.9 * MINUTE), []);
  set('Unknown', ['w3']);
  t.deepEqual(await gone(4.5 * MINUTE), []);
  t.is(cp1.groupsLog.filter((line) => line.includes('3 workers are silent, and more than 2')).length, 1);
  set('True', ['w3']);
  t.deepEqual(await gone(2.9 * MINUTE), []);
  t.deepEqual(await gone(1.5 * MINUTE), ['w1', 'w2']);
});

test.serial('only a worker whose kubelet is gone is deleted', async (t) => {
  const { api, set, gone } = await fleet(t, { maxAtOnce: 10 });
  set('False', ['w0']);
  set('Unknown', ['w1'], { [`${ROLE}control-plane`]: '' });
  set('Unknown', ['w2'], { [HOLLOW]: 'true' });
  set('Unknown', ['w3'], { [UPDATE_LABEL]: 'abc.apply' });
  set('Unknown', ['w4', 'w5']);
  // Its clock is years behind, and it still renews its Lease.
  for (let second = 0; second < 300; second += 10) {
    const spec = { renewTime: new Date(second * 1000).toISOString() };
    api.put('/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/w4', { metadata: { name: 'w4' }, spec });
    await pass(10_000);
  }
  t.deepEqual(await gone(0), ['w5']);
});

test.serial('time in which the control plane was not looking does not count', async (t) => {
  const { set, gone } = await fleet(t, {});
  set('Unknown', ['w1']);
  t.deepEqual(await gone(2 * MINUTE), []);
  skip(30 * MINUTE);
  t.deepEqual(await gone(2.5 * MINUTE), []);
  t.deepEqual(await gone(MINUTE), ['w1']);
});
