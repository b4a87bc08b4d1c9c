import test from 'ava';
import { interrupt, succeed } from '../helpers/control-plane-lab.js';
import { removeHosts, startHost } from '../helpers/lab.js';
import { APPLY, NEW, OLD, allAt, stage, startWorkload, versionsOf } from '../helpers/upgrade-lab.js';

test.after.always(removeHosts);

test('a killed upgrade is finished, and a rollback keeps what was written after it', async (t) => {
  const cp = await startHost('cp', 10, { version: OLD });
  await succeed(cp, 'init --wait ready');
  const [assertKept] = await Promise.all([startWorkload(cp), stage(cp)]);

  t.is((await interrupt(cp, APPLY, '! pgrep -x kube-apiserver >/dev/null')).exitCode, 137);
  await succeed(cp, APPLY);
  t.deepEqual(await versionsOf(cp), allAt(NEW));
  await assertKept(t);
  t.regex(
    await cp.sh('etcdctl snapshot restore /var/lib/nodeboot/snapshots/*.db --data-dir /srv/etcd 2>&1'),
    /restored snapshot/,
  );
  t.false((await succeed(cp, APPLY)).changed);

  await cp.kubectl('create configmap later');
  await succeed(cp, 'rollback --yes');
  t.deepEqual(await versionsOf(cp), allAt(OLD));
  t.is(await cp.kubectl('get configmap later -o name'), 'configmap/later');
  await assertKept(t);
  t.deepEqual((await succeed(cp, 'status')).problems, []);
});
