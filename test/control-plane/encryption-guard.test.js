import test from 'ava';
import { findLoss } from '../../src/manifests/encryption.ts';
import { toYaml } from '../../src/support/yaml.ts';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import { ENCRYPTION, WITH_ENCRYPTION } from '../helpers/fake-recovery.js';
import { API_SERVER, assertRefused, editSettings, manifest, resultOf, succeed } from '../helpers/fake-upgrade.js';

const IDENTITY = { identity: {} };
const key = (name, secret = `${name}-secret`) => ({ secretbox: { keys: [{ name, secret }] } });
const configOf = (providers, resources = ['secrets']) => toYaml({ resources: [{ resources, providers }] });
const flagOf = (machine) => machine.pods.running('kube-apiserver')?.flag('encryption-provider-config');
const BAD_SCHEDULER = { scheduler: { extraArgs: [{ name: 'no-such-flag', value: '1' }] } };

async function plainCluster(t) {
  const { cp1 } = await fakeCluster(t);
  cp1.write({ [ENCRYPTION]: configOf([key('one'), IDENTITY]) });
  return cp1;
}

/** The line of an init with this ClusterConfiguration, once it is on the machine. */
function initWith(machine, settings, more = '') {
  const base = { encryptionAlgorithm: 'ECDSA-P256', controlPlaneEndpoint: 'api.example:6443' };
  machine.write({ '/c.yaml': configText({ ClusterConfiguration: { ...base, ...settings } }) });
  return `init --config /c.yaml ${more}`.trim();
}

const withArgs = (file, extraVolumes = WITH_ENCRYPTION.apiServer.extraVolumes) => ({
  apiServer: { extraArgs: file ? [{ name: 'encryption-provider-config', value: file }] : [], extraVolumes },
});

test.serial('no command drops the flag, its volume or a key, unless StoredData is named', async (t) => {
  const cp1 = await plainCluster(t);
  await succeed(cp1, initWith(cp1, WITH_ENCRYPTION));
  cp1.write({ '/etc/kubernetes/encryption/other.yaml': configOf([key('two'), IDENTITY]) });
  const lacksFlag = /^\[StoredData\] The API server would lose --encryption-provider-config/;
  await assertRefused(t, cp1, 'rollback -y --ignore-preflight-errors all', lacksFlag);
  for (const [settings, message] of [
    [withArgs(), lacksFlag],
    [withArgs('/enc/config.yaml', []), /would lose the volume that holds \/enc\/config\.yaml/],
    [withArgs('/enc/other.yaml'), /would lose the secretbox key one for secrets/],
    [withArgs('/enc/missing.yaml'), /would lose the keys in/],
  ]) {
    const { apiServer } = settings;
    await editSettings(cp1, { apiServer });
    for (const line of ['upgrade node', 'init --skip-phases preflight', 'init phase control-plane apiserver'])
      t.notRegex(JSON.stringify(await assertRefused(t, cp1, line, message)), /one-secret/);
  }
  await editSettings(cp1, withArgs());
  t.regex((await succeed(cp1, 'init --ignore-preflight-errors StoredData')).warnings.join(), /\[StoredData\]/);
  t.is(flagOf(cp1), undefined);
});

test.serial(
  'a flag from an edit by hand outlives --overwrite-edits, and one of a deleted manifest its repair',
  async (t) => {
    const cp1 = await plainCluster(t);
    cp1.write({ '/etc/kubernetes/pki/enc.yaml': cp1.read(ENCRYPTION) });
    const flag = '--encryption-provider-config=/etc/kubernetes/pki/enc.yaml';
    cp1.edit(API_SERVER, '- kube-apiserver\n', `- kube-apiserver\n    - ${flag}\n`);
    await cp1.world.settle();
    await assertRefused(t, cp1, 'init --overwrite-edits', /\[StoredData\]/);
    await assertRefused(t, cp1, 'upgrade node --overwrite-edits', /\[StoredData\]/);

    await succeed(cp1, initWith(cp1, WITH_ENCRYPTION, '--overwrite-edits'));
    await editSettings(cp1, withArgs());
    cp1.remove(API_SERVER);
    await assertRefused(t, cp1, 'init', /\[StoredData\]/);
  },
);

test.serial('a first config must be able to read what is stored in plain', async (t) => {
  const cp1 = await plainCluster(t);
  cp1.write({ [ENCRYPTION]: configOf([key('one')]) });
  await assertRefused(t, cp1, initWith(cp1, WITH_ENCRYPTION), /would lose the provider identity for secrets/);
});

test.serial('a flag whose file no volume holds is refused before any change', async (t) => {
  const cp1 = await plainCluster(t);
  const line = initWith(cp1, { apiServer: { extraArgs: [{ name: 'audit-policy-file', value: '/srv/policy.yaml' }] } });
  await assertRefused(
    t,
    cp1,
    line,
    /^\[ExtraVolumes\] kube-apiserver would get --audit-policy-file=\/srv\/policy\.yaml/,
  );
});

test.serial('an API server that has served with an encryption config keeps it through an undo', async (t) => {
  const cp1 = await plainCluster(t);
  const scheduler = cp1.read(manifest('kube-scheduler'));
  const extraArgs = [...WITH_ENCRYPTION.apiServer.extraArgs, { name: 'v', value: '3' }];
  const apiServer = { ...WITH_ENCRYPTION.apiServer, extraArgs };
  const { exitCode, error } = await resultOf(cp1, initWith(cp1, { apiServer, ...BAD_SCHEDULER }));
  t.deepEqual([exitCode, error.code], [3, 'CHANGES_KEPT']);
  t.regex(error.message, /no-such-flag[^]*kube-apiserver keeps --encryption-provider-config=\/enc\/config\.yaml/);
  await cp1.world.settle();
  t.deepEqual([flagOf(cp1), cp1.pods.running('kube-apiserver').flag('v')], ['/enc/config.yaml', undefined]);
  t.is(cp1.read(manifest('kube-scheduler')), scheduler);

  t.regex((await resultOf(cp1, 'status')).error.hint, /^Stored objects may need that flag/);
  await assertRefused(t, cp1, 'init --overwrite-edits', /\[StoredData\]/);
  await succeed(cp1, initWith(cp1, { apiServer }));
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial('it keeps it also when the run was killed, and the next one fails', async (t) => {
  const cp1 = await plainCluster(t);
  const settings = { ClusterConfiguration: { ...WITH_ENCRYPTION, ...BAD_SCHEDULER } };
  const line = initWith(cp1, settings.ClusterConfiguration);
  await killWhen(
    cp1,
    () => cp1.read(API_SERVER).includes('/enc/config.yaml'),
    () => cp1.cli(`nodeboot ${line}`),
  );
  await cp1.world.settle();
  t.is((await resultOf(cp1, line)).error.code, 'CHANGES_KEPT');
  await cp1.world.settle();
  t.is(flagOf(cp1), '/enc/config.yaml');
});

test.serial('one that never served is put back as it was', async (t) => {
  const cp1 = await plainCluster(t);
  cp1.podError = (name, words) => words.join().includes('/enc/config.yaml') && 'Error: error while parsing file';
  const line = initWith(cp1, WITH_ENCRYPTION);
  const before = cp1.snapshot();
  t.is((await resultOf(cp1, line)).exitCode, 6);
  t.deepEqual(cp1.snapshot(), before);
});

test('a key counts by its name and secret, for each resource that it covers', (t) => {
  const loss = (...configs) => findLoss(...configs.map((text) => ({ file: '/f', hostPath: '/f', text })));
  const kms = (endpoint, apiVersion = 'v2') => ({ kms: { name: 'vault', apiVersion, endpoint } });
  t.is(loss(configOf([key('a')]), configOf([key('b'), key('a')])), undefined);
  t.is(loss(configOf([key('a')]), configOf([key('a', 'other')])), 'the secretbox key a for secrets');
  t.is(loss(configOf([key('a')]), configOf([key('a'), IDENTITY], ['*.*'])), undefined);
  t.is(loss(configOf([key('a'), IDENTITY], ['*.']), configOf([key('a'), IDENTITY])), 'the secretbox key a for *.');
  t.is(loss(configOf([kms('unix:///a')]), configOf([kms('unix:///b')])), undefined);
  t.is(loss(configOf([kms('unix:///a', 'v1')]), configOf([kms('unix:///a')])), 'the kms key vault for secrets');
  t.is(findLoss({ file: '/f', hostPath: '/f', text: configOf([IDENTITY]) }, undefined), undefined);
});
