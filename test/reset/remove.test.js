import test from 'ava';
import { parseConfig, remove } from '../../src/index.ts';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { AS_CONTROL_PLANE, fakeCluster } from '../helpers/fake-control-plane.js';
import { lose } from '../helpers/fake-recovery.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const namesOf = async (machine, folder) => (await machine.api()).list(folder).map(({ metadata }) => metadata.name);
const nodesOf = (machine) => namesOf(machine, '/api/v1/nodes');

test.serial(
  'a dead control plane leaves etcd and the API, also after a kill, and its name is free again',
  async (t) => {
    const { world, cp1, cp3 } = await fakeCluster(t, 'cp2', 'cp3');
    await lose(cp3);
    t.is((await succeed(cp1, 'remove cp3 --dry-run')).changes.length, 6);
    t.deepEqual(cp1.members(), ['cp1', 'cp2', 'cp3']);
    await killWhen(
      cp1,
      (change) => change.includes('DELETE'),
      () => resultOf(cp1, 'remove CP3 --yes'),
    );
    await succeed(cp1, 'remove 10.0.0.13 --yes');
    t.deepEqual(
      [cp1.members(), await nodesOf(cp1)],
      [
        ['cp1', 'cp2'],
        ['cp1', 'cp2'],
      ],
    );
    t.notRegex(String(await namesOf(cp1, '/api/v1/namespaces/kube-system/pods')), /cp3/);
    const warnings = ['The cluster has no Node and no member of etcd called cp3.'];
    t.like(await succeed(cp1, 'remove cp3 --yes'), { changed: false, warnings });
    await (await world.machine('cp3')).join(AS_CONTROL_PLANE);
    t.deepEqual(cp1.members(), ['cp1', 'cp2', 'cp3']);
  },
);

test.serial('it refuses to lose the quorum, to remove a node that lives, and to remove this host', async (t) => {
  const { cp1, cp2, cp3 } = await fakeCluster(t, 'cp2', 'cp3', 'w1');
  t.regex((await resultOf(cp1, 'remove w1 --yes')).error.message, /\[NodeAlive\] w1 is alive/);
  for (const name of ['cp1', '10.0.0.11', '../secrets'])
    t.like(await resultOf(cp1, `remove ${name} --yes`), { exitCode: 2 });
  await lose(cp3);
  const { error } = await resultOf(cp1, 'remove cp2 --yes --ignore-preflight-errors all');
  t.like(error, {
    code: 'QUORUM_AT_RISK',
    hint: 'Nothing was changed. Bring it back, or remove it first: nodeboot remove cp3',
  });
  t.deepEqual(await nodesOf(cp1), ['cp1', 'cp2', 'cp3', 'w1']);
  await lose(cp2);
  t.regex((await resultOf(cp1, 'remove cp2 --yes')).error.hint, /restore --keep-data/);
  t.deepEqual(cp1.members(), ['cp1', 'cp2', 'cp3']);
});

test.serial('an address finds the Node of its member, and a member that answers is not removed', async (t) => {
  const { cp1, cp3 } = await fakeCluster(t, 'cp2', 'cp3');
  await (await cp3.context().host.initSystem()).stop('kubelet');
  (await cp1.api()).get('/api/v1/nodes/cp3').status.addresses = [{ type: 'InternalIP', address: '192.0.2.3' }];
  t.regex((await resultOf(cp1, 'remove 10.0.0.13 --yes')).error?.message ?? '', /^\[NodeAlive\] cp3 is alive/);
  t.deepEqual(cp1.members(), ['cp1', 'cp2', 'cp3']);
  await lose(cp3);
  await succeed(cp1, 'remove 10.0.0.13 --yes');
  t.deepEqual(
    [cp1.members(), await nodesOf(cp1)],
    [
      ['cp1', 'cp2'],
      ['cp1', 'cp2'],
    ],
  );
});

test.serial('a worker goes only after a yes, and takes no member with it whatever address it claims', async (t) => {
  const { cp1, w1 } = await fakeCluster(t, 'cp2', 'cp3', 'w1');
  await lose(w1);
  (await cp1.api()).get('/api/v1/nodes/w1').status.addresses = [{ type: 'InternalIP', address: '10.0.0.12' }];
  const config = parseConfig('init', configText({ Nodeboot: { remove: { node: 'w1' } } }));
  const answer = (yes) => cp1.run((context) => remove(config, context, { confirm: async () => yes }));
  await t.throwsAsync(answer(false), { code: 'USAGE' });
  t.deepEqual((await answer(true)).changes, [{ action: 'delete', target: 'node/w1' }]);
  t.deepEqual(cp1.members(), ['cp1', 'cp2', 'cp3']);
});

test.serial('it needs root, unless a kubeconfig names the cluster', async (t) => {
  const { cp1, w1 } = await fakeCluster(t, 'w1');
  await lose(w1);
  cp1.intercept = ({ host, ...context }) => ({
    ...context,
    host: { ...host, system: { ...host.system, isRoot: () => false } },
  });
  t.regex((await resultOf(cp1, 'remove w1 --yes')).error.message, /IsPrivilegedUser/);
  await succeed(cp1, 'remove w1 --yes --kubeconfig /etc/kubernetes/admin.conf');
  t.deepEqual(await nodesOf(cp1), ['cp1']);
});
