// A config file says what its author has changed, and the cluster says the rest.
import test from 'ava';
import { argList, configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { fakeWorld } from '../helpers/fake-control-plane.js';
import { kubeletConfigOf, rolloutOf, withDaemons } from '../helpers/fake-rollout.js';
import {
  ENCRYPTING,
  ENCRYPTION_FILE,
  encryptionConfig,
  readableSecrets,
  writeSecret,
} from '../helpers/fake-secrets.js';
import { API_SERVER, assertRefused, editSettings, resultOf, settingsIn, succeed } from '../helpers/fake-upgrade.js';

const FILE = '/etc/nodeboot/config.yaml';
const withArgs = (args, more) => ({
  Cluster: { encryptionAlgorithm: 'ECDSA-P256', apiServer: { extraArgs: argList(args) }, ...more },
});
const argsIn = (api) => Object.fromEntries(settingsIn(api).apiServer.extraArgs.map(({ name, value }) => [name, value]));

async function madeFrom(t, path, documents, line = 'init') {
  const world = fakeWorld(t);
  const files = { [path]: configText(documents), [ENCRYPTION_FILE]: encryptionConfig('first') };
  const cp1 = await world.machine('cp1', { kubeletVersion: '1.33.4', files });
  await succeed(cp1, line);
  await world.settle();
  return { ...(await withDaemons(t, { world, cp1 })), save: (next) => cp1.write({ [path]: configText(next) }) };
}

test.serial('init applies only what has changed in the file, and keeps what rollouts and upgrades did', async (t) => {
  const version = { kubernetesVersion: 'v1.33.4' };
  const { cp1, api, save } = await madeFrom(t, FILE, withArgs({ v: '1', 'event-ttl': '2h' }, version));
  await succeed(cp1, rolloutOf(cp1, { Cluster: { apiServer: ENCRYPTING } }, '1.34.3 --yes'));
  await writeSecret(cp1, 'kept');
  const manifest = cp1.read(API_SERVER);
  await succeed(cp1, 'init');
  t.is(cp1.read(API_SERVER), manifest);

  save(withArgs({ v: '2', profiling: 'false' }, version));
  await succeed(cp1, 'init');
  t.deepEqual(argsIn(api), { v: '2', 'encryption-provider-config': ENCRYPTION_FILE, profiling: 'false' });
  t.deepEqual(await readableSecrets(cp1), ['kept']);
  const { revisions } = await succeed(cp1, 'rollout history');
  t.like(revisions.at(-1), { number: 3, kubernetesVersion: 'v1.34.3', author: { command: 'init', files: [FILE] } });
});

test.serial('a conflict stops the run and names both values, and --overwrite-edits takes the file', async (t) => {
  const { cp1, api, save } = await madeFrom(t, FILE, withArgs({ v: '1' }));
  await succeed(cp1, rolloutOf(cp1, withArgs({ v: '2' })));
  save(withArgs({ v: '3' }));
  const conflict =
    /^\/etc\/nodeboot\/config\.yaml:\d+: apiServer\.extraArgs\.v is "3" in the file, and "2" in the cluster/;
  t.like(await assertRefused(t, cp1, 'init', conflict), { exitCode: 2, error: { code: 'SETTINGS_CONFLICT' } });
  save(withArgs({}));
  await assertRefused(t, cp1, 'init', /v is not set in the file, and "2" in the cluster/);

  // The cluster had this very value from an earlier init.
  save(withArgs({ v: '2' }));
  await succeed(cp1, 'init');
  await succeed(cp1, rolloutOf(cp1, withArgs({ v: '4' })));
  save(withArgs({ v: '1' }));
  await succeed(cp1, 'init --overwrite-edits');
  t.deepEqual(argsIn(api), { v: '1' });
});

test.serial('the kubelet config of a file is merged in the same way', async (t) => {
  const line = 'init --config /srv/cluster.yaml';
  const { cp1, api, save } = await madeFrom(
    t,
    '/srv/cluster.yaml',
    { ...withArgs({}), Kubelet: { maxPods: 50, podPidsLimit: 900 } },
    line,
  );
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150, containerLogMaxFiles: 3 } }));
  save({ Kubelet: { maxPods: 50, registryBurst: 7 } });
  await succeed(cp1, line);
  for (const config of [settingsIn(api, 'kubelet-config'), kubeletConfigOf(cp1)])
    t.like(config, { maxPods: 150, containerLogMaxFiles: 3, registryBurst: 7, podPidsLimit: undefined });
  save({ Kubelet: { maxPods: 60 } });
  await assertRefused(t, cp1, line, /maxPods is 60 in the file, and 150 in the cluster/);
});

test.serial("a change that was killed before the cluster stored it is still the file's change", async (t) => {
  const { cp1, api, save } = await madeFrom(t, FILE, withArgs({ v: '1' }));
  save(withArgs({ v: '2' }));
  await killWhen(
    cp1,
    (change) => change.includes('configmaps/kubeadm-config'),
    () => resultOf(cp1, 'init'),
  );
  t.deepEqual(argsIn(api), { v: '1' });
  await succeed(cp1, 'init');
  t.deepEqual(argsIn(api), { v: '2' });
});

test.serial("an init that brings the API server back does not store this host's older copy", async (t) => {
  const { world, cp1, api, save } = await madeFrom(t, FILE, withArgs({ v: '1' }));
  await editSettings(cp1, { apiServer: { extraArgs: argList({ v: '1', 'event-ttl': '2h' }) } });
  cp1.remove(API_SERVER);
  await world.settle();
  save(withArgs({ v: '2' }));
  await succeed(cp1, 'init');
  t.deepEqual(argsIn(api), { v: '2', 'event-ttl': '2h' });
  t.regex(cp1.read(API_SERVER), /event-ttl=2h/);
});
