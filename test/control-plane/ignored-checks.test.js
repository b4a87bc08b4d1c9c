import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld } from '../helpers/fake-control-plane.js';
import { withBackup } from '../helpers/fake-recovery.js';
import { APPLY, assertRefused, oldCluster, succeed } from '../helpers/fake-upgrade.js';

const IGNORE = '--ignore-preflight-errors';

test.serial('a restore beside live members inherits no ignored check, and does not give way to all', async (t) => {
  const world = fakeWorld(t);
  const cp1 = await world.machine('cp1');
  await cp1.init({ ...JOINABLE, [IGNORE]: ['all', 'EtcdMembers'] });
  await (await world.machine('cp2')).join(AS_CONTROL_PLANE);
  await succeed(cp1, 'backup /b.tar');
  const cp3 = await withBackup(world, 'cp3', await cp1.disk.readBytes('/b.tar', Infinity));
  for (const [machine, line] of [
    [cp1, 'restore /b.tar'],
    [cp3, 'restore /srv/cluster.tar'],
  ]) {
    await assertRefused(t, machine, `${line} --yes`, /\[EtcdMembers\]/);
    await assertRefused(t, machine, `${line} --yes ${IGNORE} all`, /\[EtcdMembers\]/);
    t.regex((await succeed(machine, `${line} --dry-run ${IGNORE} etcdmembers`)).warnings.join(), /\[EtcdMembers\]/);
  }
});

test.serial("an upgrade checks the host, whatever the node's init ignored", async (t) => {
  const { cp1 } = await oldCluster(t, { options: { [IGNORE]: ['all'] } });
  cp1.write({ '/proc/swaps': 'Filename Type Size Used Priority\n/swap file 1024 0 -2\n' });
  await assertRefused(t, cp1, APPLY, /\[Swap\]/);
  await succeed(cp1, `${APPLY} ${IGNORE} Swap`);
});

test.serial('a list in /etc/nodeboot lifts checks of the host, and none that guards data', async (t) => {
  const ignorePreflightErrors = ['Swap', 'DirAvailable--var-lib-etcd'];
  const files = {
    '/etc/nodeboot/config.yaml': configText({ InitConfiguration: { nodeRegistration: { ignorePreflightErrors } } }),
    '/proc/swaps': 'Filename Type Size Used Priority\n/swap file 1024 0 -2\n',
    '/var/lib/etcd/member/snap/db': 'earlier',
  };
  const cp1 = await fakeWorld(t).machine('cp1', { files });
  await assertRefused(t, cp1, 'init', /^\[DirAvailable--var-lib-etcd\] [^\n]*$/);
  await assertRefused(t, cp1, 'init --skip-phases preflight', /^\[DirAvailable--var-lib-etcd\]/);
  await succeed(cp1, `init --dry-run --skip-phases preflight ${IGNORE} DirAvailable--var-lib-etcd`);
});
