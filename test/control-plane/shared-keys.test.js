// Control planes whose encryption configs differ.
import test from 'ava';
import { sampleValues } from '../../src/etcd/sample.observe.ts';
import { createStore } from '../helpers/fake-api-server.js';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { rangeOfSecrets } from '../helpers/fake-encryption.js';
import { ENCRYPTING, ENCRYPTION_FILE, encryptionConfig, writeSecret } from '../helpers/fake-secrets.js';
import { editSettings, resultOf, succeed } from '../helpers/fake-upgrade.js';

async function firstAndFresh(t, kubeletVersion = '1.33.4') {
  const world = fakeWorld(t);
  const settings = { kubeletVersion, files: { [ENCRYPTION_FILE]: encryptionConfig('first') } };
  const [cp1, cp2] = [await world.machine('cp1', settings), await world.machine('cp2', settings)];
  await cp1.init(JOINABLE, { ClusterConfiguration: { apiServer: ENCRYPTING } });
  return { world, cp1, cp2 };
}

async function restartWith(machine, ...keys) {
  machine.write({ [ENCRYPTION_FILE]: encryptionConfig(...keys) });
  machine.pods.running('kube-apiserver').exit(137, '');
  await pass(60_000);
  await machine.world.settle();
}

const secretsProbe = async (machine) =>
  (await resultOf(machine, 'status')).probes.find(({ name }) => name === 'secrets');

async function assertJoinRefused(t, machine, message, options = {}) {
  const before = machine.snapshot();
  const { error } = await outcome(machine.join({ ...AS_CONTROL_PLANE, ...options }));
  t.regex(error?.message ?? 'It joined', message);
  t.deepEqual(machine.snapshot(), before);
  return error;
}

test.serial(
  'a control plane does not join with a config that cannot read, or that writes with an unknown key',
  async (t) => {
    const { cp1, cp2 } = await firstAndFresh(t);
    const otherSecret = encryptionConfig('other').replace('name: other', 'name: first');
    for (const [config, message] of [
      [
        encryptionConfig('other'),
        /^\[EncryptionKeys\] .*config.yaml lacks the aescbc key first, and could not read the cluster's Secret kube-system/,
      ],
      [otherSecret, /has another secret for the aescbc key first/],
      [encryptionConfig('other', 'first'), /would write Secrets with the aescbc key other/],
      ['', /is missing, or is no EncryptionConfiguration/],
    ]) {
      cp2.write({ [ENCRYPTION_FILE]: config });
      const { message: text, hint } = await assertJoinRefused(t, cp2, message, {
        '--ignore-preflight-errors': ['all'],
      });
      t.notRegex(text + hint, /Zmlyc3Q|b3RoZXI/);
    }
    t.deepEqual(cp1.members(), ['cp1']);
    cp2.write({ [ENCRYPTION_FILE]: encryptionConfig('first', 'next') });
    t.deepEqual((await cp2.join(AS_CONTROL_PLANE)).warnings, []);
  },
);

test.serial('nor without the flag, where only the manifests of the others have it', async (t) => {
  const { cp1, cp2 } = await firstAndFresh(t);
  await editSettings(cp1, { apiServer: null });
  await assertJoinRefused(t, cp2, /without --encryption-provider-config lacks the aescbc key first/);
});

test.serial('a key that is first everywhere and still unused is shown by a new Secret', async (t) => {
  const { cp1, cp2 } = await firstAndFresh(t);
  await restartWith(cp1, 'next', 'first');
  cp2.write({ [ENCRYPTION_FILE]: encryptionConfig('next', 'first') });
  t.regex((await assertJoinRefused(t, cp2, /would write/)).hint, /nodeboot token create/);
  await succeed(cp1, 'token create');
  t.true((await cp2.join(AS_CONTROL_PLANE)).changed);
});

test.serial("or from 1.34, by the API server's checksum of its config", async (t) => {
  const { cp1, cp2 } = await firstAndFresh(t, '1.34.3');
  await restartWith(cp1, 'next', 'first');
  cp2.write({ [ENCRYPTION_FILE]: encryptionConfig('next', 'first') });
  t.true((await cp2.join(AS_CONTROL_PLANE)).changed);
});

test.serial('status passes through a rotation in order, and fails on all once a Secret cannot be read', async (t) => {
  const { cp1, cp2 } = await firstAndFresh(t);
  await cp2.join(AS_CONTROL_PLANE);
  let count = 0;
  for (const keys of [
    ['first', 'next'],
    ['next', 'first'],
  ])
    for (const machine of [cp1, cp2]) {
      await restartWith(machine, ...keys);
      await writeSecret(machine, `s${++count}`);
      for (const asked of [cp1, cp2]) t.is((await secretsProbe(asked)).outcome, 'pass');
    }

  await restartWith(cp2, 'rash', 'next', 'first');
  await writeSecret(cp2, 'lost');
  // The cache of cp1 first falls behind, and then stops answering.
  for (const ms of [0, 40_000]) {
    await pass(ms);
    t.regex((await secretsProbe(cp1)).observed, /^This API server lacks an encryption key.*default\/lost/);
    t.regex((await secretsProbe(cp2)).observed, /^The API server https:\/\/10.0.0.11:6443 lacks.*default\/lost/);
    t.is((await resultOf(cp2, 'status')).exitCode, 7);
  }
  await restartWith(cp1, 'rash', 'next', 'first');
  t.is((await secretsProbe(cp1)).outcome, 'pass');
});

test.serial('of many Secrets, few values are fetched, from the newest to the oldest', async (t) => {
  const store = createStore();
  for (let index = 0; index < 9000; index++) store.put(`/api/v1/namespaces/n${index % 7}/secrets/s${index}`, {});
  const etcd = { call: async (_, path, { body }) => rangeOfSecrets(store, body) };
  const numbers = (await sampleValues(etcd, '/registry/secrets')).map(({ key }) => Number(/\d+$/.exec(key)));
  t.deepEqual([numbers.length, numbers[0], numbers.at(-1)], [32, 8999, 0]);
});
