import { writeFileSync } from 'node:fs';
import test from 'ava';
import fc from 'fast-check';
import { readBackup } from '../../../src/backup/read.observe.ts';
import { killWhen } from '../../helpers/disturb.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster } from '../../helpers/fake-control-plane.js';
import { BACKUP, ENCRYPTION, backedUp, lose, marker, markersOf, withBackup } from '../../helpers/fake-recovery.js';
import { resultOf, succeed } from '../../helpers/fake-upgrade.js';

const RESTORE = `restore ${BACKUP} --yes`;
const KEEP_DATA = 'restore --keep-data --yes';
const API_SERVER = '/etc/kubernetes/manifests/kube-apiserver.yaml';

test.serial(
  'a restore on the same host sets the data and a newer key aside, and is not done twice unasked',
  async (t) => {
    const { world, cp1 } = await backedUp(t);
    cp1.write({ [ENCRYPTION]: 'key: second\n' });
    const [before, data] = [cp1.snapshot(), cp1.read('/var/lib/etcd/member/snap/db')];
    t.regex((await succeed(cp1, `restore ${BACKUP} --dry-run`)).diff, /restore \/var\/lib\/etcd from .* is kept as/);
    t.deepEqual(cp1.snapshot(), before);

    const { keptAt } = await succeed(cp1, RESTORE);
    t.deepEqual([await markersOf(cp1), cp1.read(`${keptAt}/snap/db`)], [['before'], data]);
    t.deepEqual([ENCRYPTION, `/var/lib/nodeboot/replaced${ENCRYPTION}`].map(cp1.read), [
      'key: first\n',
      'key: second\n',
    ]);
    await world.settle();
    t.like(await cp1.status(), { problems: [], drift: [] });

    (await cp1.api()).put(marker('since'), { metadata: { name: 'since' } });
    const { bump } = cp1.pods.running('etcd').cluster;
    t.like(await succeed(cp1, RESTORE), { changed: false });
    t.deepEqual(await markersOf(cp1), ['before', 'since']);
    t.not((await succeed(cp1, `${RESTORE} --again`)).keptAt, keptAt);
    t.deepEqual(await markersOf(cp1), ['before']);
    t.true(bump >= 1e9 && cp1.pods.running('etcd').cluster.bump > bump, 'the revision never goes back');
  },
);

test.serial('a new host keeps the settings, patches and edits by hand, under its own name and address', async (t) => {
  const given = {
    ...JOINABLE,
    '--patches': '/patches',
    '--node-label': ['zone=a'],
    '--node-ip': ['10.0.0.11'],
    '--node-name': 'cp1',
  };
  const files = {
    '/patches/sub/kubeletconfiguration.yaml': 'maxPods: 77',
    '/etc/kubernetes/manifests/vip.yaml': 'own: pod\n',
  };
  const { world, cp1 } = await backedUp(t, { given, files });
  const w1 = await world.machine('w1');
  await w1.join();
  cp1.edit(API_SERVER, '- kube-apiserver\n', '- kube-apiserver\n    - --v=3\n');
  await succeed(cp1, `backup ${BACKUP}`);
  const cp2 = await withBackup(world, 'cp2', await cp1.disk.readBytes(BACKUP, Infinity));
  t.regex((await resultOf(cp2, RESTORE)).error.message, /etcd is alive on cp1/);

  await lose(cp1);
  t.like(await succeed(cp2, RESTORE), { nodeName: 'cp2', formerMembers: ['cp1'] });
  await world.settle();
  t.deepEqual([cp2.members(), (await w1.status()).problems], [['cp2'], []]);
  t.deepEqual((await resultOf(cp2, 'status')).problems, [`${API_SERVER} was edited by hand, in --v`]);
  t.notRegex(
    Object.entries(cp2.tree())
      .filter(([path]) => /^\/(etc|var\/lib\/(kubelet|nodeboot\/state))/.test(path))
      .join(),
    /10\.0\.0\.11/,
  );
  t.regex(cp2.read('/var/lib/kubelet/config.yaml'), /maxPods: 77/);
  t.is(cp2.read('/etc/kubernetes/manifests/vip.yaml'), 'own: pod\n');
  t.like((await cp2.api()).get('/api/v1/nodes/cp2').metadata.labels, {
    zone: 'a',
    'node-role.kubernetes.io/control-plane': '',
  });
});

test.serial('without an endpoint, the cluster is told of its new address, and the user what to run', async (t) => {
  const { world, cp1, bytes } = await backedUp(t, { given: {}, settings: { kubeletVersion: '1.33.4' } });
  await lose(cp1);
  const cp2 = await withBackup(world, 'cp1', bytes);
  t.regex((await resultOf(cp2, RESTORE)).error.message, /Kubelet 1.34.3 is not supported with a v1.33.4 control plane/);
  cp2.kubeletVersion = '1.33.4';
  const { warnings, formerMembers } = await succeed(cp2, RESTORE);
  t.deepEqual(formerMembers, []);
  t.regex(warnings.join(), /join command again, with 10\.0\.0\.12:6443 as its address/);
  for (const path of ['kube-public/configmaps/cluster-info', 'kube-system/configmaps/kube-proxy'])
    t.deepEqual(JSON.stringify((await cp2.api()).get(`/api/v1/namespaces/${path}`).data).match(/10\.0\.0\.\d+/g), [
      '10.0.0.12',
    ]);
  await world.settle();
  t.deepEqual((await cp2.status()).problems, []);
});

test.serial('the backup of a control plane that joined gives a cluster that others can join', async (t) => {
  const { world, cp1, cp2 } = await fakeCluster(t, 'cp2');
  await succeed(cp2, 'backup /b.tar');
  for (const machine of [cp1, cp2]) await lose(machine);
  const cp3 = await withBackup(world, 'cp3', await cp2.disk.readBytes('/b.tar', Infinity));
  t.deepEqual((await succeed(cp3, RESTORE)).formerMembers, ['cp1', 'cp2']);
  for (const name of ['cp1', 'cp2']) await succeed(cp3, `remove ${name} --yes`);
  await (await world.machine('cp4')).join(AS_CONTROL_PLANE);
  await world.settle();
  t.deepEqual([cp3.members(), (await cp3.status()).problems], [['cp3', 'cp4'], []]);
});

test.serial('a backup that is cut or altered anywhere is refused', async (t) => {
  const { cp1, bytes } = await backedUp(t);
  const refusal = async (damaged) => {
    writeFileSync(cp1.root + BACKUP, damaged);
    return readBackup(cp1.disk.readStream(BACKUP), BACKUP).then(
      () => 'taken',
      ({ code }) => code,
    );
  };
  const place = fc.integer({ min: 0, max: bytes.length - 1 });
  const damages = fc.oneof(
    place.map((end) => bytes.subarray(0, end)),
    place.map((at) => Buffer.from(bytes.map((byte, index) => (index === at ? byte ^ 4 : byte)))),
  );
  const examples = [0, 1, 32, 33, 1056].map((less) => [
    less ? bytes.subarray(0, -less) : Buffer.concat([bytes, bytes]),
  ]);
  await fc.assert(
    fc.asyncProperty(damages, async (damaged) => (await refusal(damaged)) === 'BACKUP_INVALID'),
    { seed: 15, numRuns: 60, examples },
  );
  const before = cp1.snapshot();
  t.like(await resultOf(cp1, RESTORE), { exitCode: 5, changed: false });
  t.deepEqual(cp1.snapshot(), before);
  t.is(await refusal(bytes), 'taken');
});

test.serial("another cluster's host, a full disk and a failure of etcd's tool leave the host as it was", async (t) => {
  const { world, cp1, bytes } = await backedUp(t);
  const other = await withBackup(world, 'other', bytes);
  await other.init();
  t.like(await resultOf(other, RESTORE), { error: { code: 'OTHER_IDENTITY' } });

  const before = cp1.snapshot();
  const { free } = cp1.diskUsage.bytes;
  cp1.diskUsage.bytes = { free: 2 ** 20, total: 2 ** 21 };
  t.regex((await resultOf(cp1, RESTORE)).error.message, /\[Disk\] A restore needs/);
  cp1.diskUsage.bytes = { free, total: 2 * free };
  cp1.podError = (name) => name === 'nodeboot-restore' && 'Error: database is corrupt';
  const { exitCode, error } = await resultOf(cp1, RESTORE);
  t.deepEqual([exitCode, error.message], [6, "etcd's restore tool exited with code 1: Error: database is corrupt"]);
  await world.settle();
  t.deepEqual([cp1.snapshot(), await markersOf(cp1)], [before, ['before', 'after']]);
});

test.serial("a killed restore is not finished with another backup's files", async (t) => {
  const { cp1 } = await backedUp(t);
  await succeed(cp1, 'backup /srv/later.tar');
  await killWhen(
    cp1,
    (change) => change.startsWith('service enable'),
    () => resultOf(cp1, RESTORE),
  );
  t.like(await resultOf(cp1, 'restore /srv/later.tar --yes'), { error: { code: 'RUN_UNFINISHED' } });
  await succeed(cp1, RESTORE);
  t.deepEqual(await markersOf(cp1), ['before']);
});

test.serial('if the restored control plane does not come up, the old data serves again', async (t) => {
  const { cp1 } = await backedUp(t);
  cp1.write({ [ENCRYPTION]: 'key: second\n' });
  const before = cp1.snapshot();
  cp1.podError = (name) => name === 'kube-apiserver' && cp1.read(ENCRYPTION).includes('first') && 'Error: bad key';
  t.like(await resultOf(cp1, RESTORE), {
    exitCode: 6,
    error: { message: 'kube-apiserver exited with code 1: Error: bad key' },
  });
  t.deepEqual([cp1.snapshot().files, await markersOf(cp1)], [before.files, ['before', 'after']]);
});

test.serial(
  '--keep-data makes a quorum of one, and only where the quorum is lost and no other member lives',
  async (t) => {
    const { world, cp1, cp2, cp3, w1 } = await fakeCluster(t, 'cp2', 'cp3', 'w1');
    (await cp1.api()).put(marker('last'), { metadata: { name: 'last' } });
    t.like(await resultOf(w1, KEEP_DATA), { exitCode: 2 });
    t.regex((await resultOf(cp2, KEEP_DATA)).error.message, /etcd has its quorum/);
    for (const machine of [cp1, cp3]) await lose(machine);

    // Between its renames the host has no data, and a kubelet that started would make an empty cluster.
    await killWhen(
      cp2,
      (change) => change.includes('rename /var/lib/etcd/.nodeboot-restore/data'),
      () => resultOf(cp2, KEEP_DATA),
    );
    t.like(cp2.kubelet, { enabled: false, active: false });
    t.regex((await resultOf(cp2, 'status')).problems.join(), /'nodeboot restore --keep-data' was interrupted/);
    await succeed(cp2, KEEP_DATA);
    await world.settle();
    t.deepEqual([cp2.members(), await markersOf(cp2), cp2.kubelet.enabled], [['cp2'], ['last'], true]);
    t.like(await succeed(cp2, KEEP_DATA), { changed: false });
    t.deepEqual([(await cp2.status()).problems, (await w1.status()).problems], [[], []]);
  },
);
