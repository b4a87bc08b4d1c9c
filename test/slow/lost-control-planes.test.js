import test from 'ava';
import { assertNamed, untilHealthy } from '../helpers/breakages.js';
import { etcdMembers, succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts } from '../helpers/lab.js';
import { startFirst, untilWritten } from '../helpers/recovery-lab.js';

test.after.always(removeHosts);

let three;

test('one of three dies, and is removed and replaced', async (t) => {
  const { cp1, addControlPlane } = await startFirst('--skip-phases addon');
  const cp2 = await addControlPlane('cp2');
  await (await addControlPlane('cp3')).remove();
  await eventually('the warning', async () => /members is down: cp3/.test((await succeed(cp1, 'status')).warnings));
  const refused = await cp1.nodeboot('remove cp2 --yes');
  t.deepEqual([refused.json.error.code, await etcdMembers(cp1)], ['QUORUM_AT_RISK', ['cp1', 'cp2', 'cp3']]);

  await succeed(cp1, 'remove cp3 --yes');
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2']);
  t.false((await succeed(cp1, 'remove cp3 --yes')).changed);
  const cp3 = await addControlPlane('cp3');
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2', 'cp3']);
  three = { cp1, cp2, cp3 };
});

test('one of two dies, and the survivor recovers', async (t) => {
  const { cp1, cp2, cp3 } = three;
  await succeed(cp3, 'reset --force');
  await cp3.remove();
  await untilWritten(cp1, 'last');
  const lost = { probes: ['etcd'], says: /no quorum: 1 of its 2 members is down: cp1/, hint: /restore --keep-data/ };
  await assertNamed(t, cp2, { by: () => cp1.remove(), ...lost });
  t.is((await cp2.nodeboot('remove cp1 --yes')).json.error.code, 'QUORUM_AT_RISK');
  const { keptAt, formerMembers } = await succeed(cp2, 'restore --keep-data --yes');
  t.deepEqual(
    [formerMembers, await etcdMembers(cp2), await cp2.sh(`ls ${keptAt}`)],
    [['cp1'], ['cp2'], 'nodeboot-cluster\nsnap\nwal'],
  );
  await untilWritten(cp2, 'next');
  t.is(await cp2.kubectl('get configmap last -o name'), 'configmap/last');
  t.false((await succeed(cp2, 'restore --keep-data --yes')).changed);
  await untilHealthy(cp2);
});
