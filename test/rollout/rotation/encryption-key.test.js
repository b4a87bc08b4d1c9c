import test from 'ava';
import { AS_CONTROL_PLANE, CERTIFICATE_KEY } from '../../helpers/fake-control-plane.js';
import { rollOutEncryption, rolloutCluster } from '../../helpers/fake-rollout.js';
import { keysOf, readableSecrets, writeSecret } from '../../helpers/fake-secrets.js';
import { during, resultOf, succeed } from '../../helpers/fake-upgrade.js';

const ROTATE = 'rotate encryption-key --yes';

test.serial("the key of a user's own config is replaced under a client, and its log is outgrown", async (t) => {
  const { world, cp1, cp2, api } = await rolloutCluster(t, 'cp2');
  t.regex((await resultOf(cp1, `${ROTATE} --dry-run`)).error.hint, /rollout --hardened/);
  await writeSecret(cp1, 'plain');
  await rollOutEncryption(cp1);
  const logOf = (number) => `/var/lib/etcd/member/wal/${String(number).padStart(16, '0')}-${'0'.repeat(16)}.wal`;
  const { cluster } = cp1.pods.running('etcd');
  cluster.onLog = (last) => {
    for (const cp of [cp1, cp2]) (cp.write({ [logOf(last)]: '' }), last > 4 && cp.remove(logOf(last - 5)));
  };
  cluster.onLog(0);

  const [written, unread] = [['plain'], new Set()];
  let round = 0;
  await during(
    () => succeed(cp1, ROTATE),
    async () => {
      for (const cp of round++ % 10 === 0 ? [cp1, cp2] : []) {
        const readable = await readableSecrets(cp);
        for (const name of written) if (readable && !readable.includes(name)) unread.add(name);
        if (await writeSecret(cp, `s${written.length}`)) written.push(`s${written.length}`);
      }
    },
  );
  const [key] = await keysOf(cp1);
  t.deepEqual([await keysOf(cp1), await keysOf(cp2), [...unread]], [[key], [key], []]);
  t.not(key, 'first');
  t.deepEqual(
    new Set(api.list('/api/v1/namespaces/default/secrets').map(({ encryptedWith }) => encryptedWith.name)),
    new Set([key]),
  );
  t.deepEqual([cluster.defragmented, cp2.tree()[logOf(0)]], [['cp1', 'cp2'], undefined]);

  // The file that was carried has the old key, and must not come back.
  t.false((await rollOutEncryption(cp1)).changed);
  await succeed(cp1, `init phase upload-certs --upload-certs --certificate-key ${CERTIFICATE_KEY}`);
  const cp3 = await world.machine('cp3');
  await cp3.join(AS_CONTROL_PLANE);
  t.deepEqual(await keysOf(cp3), [key]);
  t.deepEqual((await succeed(cp2, 'status')).problems, []);
});

test.serial('the old key stays for an object that cannot be written again', async (t) => {
  const { cp1, api } = await rolloutCluster(t);
  await rollOutEncryption(cp1);
  await writeSecret(cp1, 'stuck');
  const { put } = api;
  api.put = (path, object) => (path.endsWith('/stuck') ? api.get(path) : put(path, object));
  t.regex((await resultOf(cp1, ROTATE)).error.message, /secrets\/default\/stuck is not stored under the new key/);
  t.true((await keysOf(cp1)).includes('first'));
  api.put = put;
  await succeed(cp1, ROTATE);
  t.false((await keysOf(cp1)).includes('first'));
  t.deepEqual(await readableSecrets(cp1), ['stuck']);
});
