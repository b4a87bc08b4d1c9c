import { readFileSync } from 'node:fs';
import test from 'ava';
import { AS_CONTROL_PLANE, CERTIFICATE_KEY } from '../../helpers/fake-control-plane.js';
import { BACKUP, lose, withBackup } from '../../helpers/fake-recovery.js';
import { rollOutEncryption, rolloutCluster } from '../../helpers/fake-rollout.js';
import { keysOf, readableSecrets, writeSecret } from '../../helpers/fake-secrets.js';
import { succeed } from '../../helpers/fake-upgrade.js';

test.serial(
  'a backup from before all rotations restores under the new keys, and on a new host under its own',
  async (t) => {
    const { world, cp1, w1 } = await rolloutCluster(t, 'w1');
    await rollOutEncryption(cp1);
    await writeSecret(cp1, 'before');
    await succeed(cp1, `backup ${BACKUP}`);
    for (const key of ['ca', 'service-account-key', 'encryption-key']) await succeed(cp1, `rotate ${key} --yes`);
    const keysOnHost = () => ['ca.crt', 'sa.key'].map((name) => cp1.read(`/etc/kubernetes/pki/${name}`));
    const [rotated, [newKey]] = [keysOnHost(), await keysOf(cp1)];

    t.regex(String((await succeed(cp1, `restore ${BACKUP} --yes`)).warnings), /rotate encryption-key/);
    await world.settle();
    t.deepEqual(
      [keysOnHost(), await keysOf(cp1), await readableSecrets(cp1)],
      [rotated, [newKey, 'first'], ['before']],
    );
    t.deepEqual((await succeed(w1, 'status')).problems, []);
    await succeed(cp1, `init phase upload-certs --upload-certs --certificate-key ${CERTIFICATE_KEY}`);
    const cp2 = await world.machine('cp2');
    await cp2.join(AS_CONTROL_PLANE);
    t.deepEqual(await readableSecrets(cp2), ['before']);

    const bytes = readFileSync(cp1.root + BACKUP);
    for (const host of [cp1, cp2]) await (host.stopDaemon?.(), lose(host));
    const fresh = await withBackup(world, 'cp3', bytes);
    await succeed(fresh, `restore ${BACKUP} --yes`);
    t.deepEqual([await keysOf(fresh), await readableSecrets(fresh)], [['first'], ['before']]);
  },
);
