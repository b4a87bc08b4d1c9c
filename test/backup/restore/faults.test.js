// What a restore does when its host, its file or its cluster is not as in the common case.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import test from 'ava';
import { disturb, killWhen, leftoversOf } from '../../helpers/disturb.js';
import { fakeCluster } from '../../helpers/fake-control-plane.js';
import { BACKUP, ENCRYPTION, backedUp, lose, marker, markersOf, withBackup } from '../../helpers/fake-recovery.js';
import { assertRefused, resultOf, succeed } from '../../helpers/fake-upgrade.js';

const RESTORE = `restore ${BACKUP} --yes`;
const SNAPSHOT = '/srv/etcd.db';
const failTool = (machine, line) => (machine.podError = (name) => name === 'nodeboot-restore' && line());

/** systemd reports a unit as it was at the last reload, whatever has been enabled or disabled since. */
function cacheUnitState(machine) {
  let { enabled } = machine.kubelet;
  const { context } = machine;
  machine.context = (more) => {
    const made = context(more);
    const { initSystem } = made.host;
    made.host.initSystem = async () => {
      const real = await initSystem();
      const status = async (name) => ({ ...(await real.status(name)), ...(name === 'kubelet' && { enabled }) });
      return { ...real, status, reload: async () => void ({ enabled } = machine.kubelet) };
    };
    return made;
  };
}

test.serial('a restore that fails while it makes the data leaves the kubelet enabled', async (t) => {
  const { cp1 } = await backedUp(t);
  cacheUnitState(cp1);
  failTool(cp1, () => 'Error: database is corrupt');
  t.like(await resultOf(cp1, RESTORE), { exitCode: 6 });
  t.like(cp1.kubelet, { enabled: true, active: true });

  await killWhen(
    cp1,
    (change) => change.startsWith('service stop'),
    () => resultOf(cp1, RESTORE),
  );
  await succeed(cp1, 'restore --abort');
  t.like(cp1.kubelet, { enabled: true, active: true });

  failTool(cp1, () => undefined);
  await succeed(cp1, RESTORE);
  t.like(await cp1.status(), { kubelet: { enabled: true }, problems: [] });
});

for (const moment of ['cri startJob', 'files rename /var/lib/etcd/.nodeboot-restore/data', 'service enable'])
  test.serial(
    `a restore whose file is lost after a kill at "${moment}" can be given up, as the hints say`,
    async (t) => {
      const { world, cp1 } = await backedUp(t);
      cp1.write({ [ENCRYPTION]: 'key: second\n' });
      cp1.remove(BACKUP);
      const before = cp1.snapshot();
      t.like(await succeed(cp1, 'restore --abort'), { changed: false });
      cp1.write({ [ENCRYPTION]: 'key: first\n' });
      await succeed(cp1, `backup ${BACKUP}`);
      cp1.write({ [ENCRYPTION]: 'key: second\n' });
      cp1.pods.running('kube-apiserver').exit(0);
      await world.settle();
      (await cp1.api()).put(marker('last'), { metadata: { name: 'last' } });

      await killWhen(
        cp1,
        (change) => change.startsWith(moment),
        () => resultOf(cp1, RESTORE),
      );
      cp1.remove(BACKUP);
      for (const line of [RESTORE, 'status'])
        t.regex((await resultOf(cp1, line)).error.hint, /'nodeboot restore --abort'/);
      t.like(await succeed(cp1, 'restore --abort --dry-run'), { changed: true });
      t.false(cp1.kubelet.enabled);

      t.like(await succeed(cp1, 'restore --abort'), { changed: true });
      await world.settle();
      t.deepEqual([cp1.snapshot(), await markersOf(cp1)], [before, ['before', 'after', 'last']]);
      t.deepEqual((await cp1.status()).problems, []);
    },
  );

test.serial('a restored cluster that may have taken writes is not given up', async (t) => {
  const { world, cp1 } = await backedUp(t);
  await killWhen(
    cp1,
    (change) => change.endsWith('/journal.json') && change.includes('rename'),
    () => resultOf(cp1, RESTORE),
  );
  await world.settle();
  (await cp1.api()).put(marker('since'), { metadata: { name: 'since' } });
  const { error } = await resultOf(cp1, 'restore --abort');
  t.is(error.code, 'CHANGES_KEPT');
  t.regex(error.hint, /member\.before-/);
  t.deepEqual([await markersOf(cp1), (await cp1.status()).problems], [['before', 'since'], []]);
});

test.serial('a disk that fills while the data is made is named', async (t) => {
  const { cp1 } = await backedUp(t);
  failTool(cp1, () => ((cp1.diskUsage.bytes.free = 0), ' '));
  const { exitCode, error } = await resultOf(cp1, RESTORE);
  t.is(exitCode, 6);
  t.regex(error.message, /The disk of \/var\/lib\/etcd is full/);
  t.deepEqual(await markersOf(cp1), ['before', 'after']);
});

const snapshotIn = (machine) => execFileSync('tar', ['-xOf', machine.root + BACKUP, 'etcd.db']);

test.serial("a snapshot of etcd alone is restored with this host's keys and manifests", async (t) => {
  const { world, cp1 } = await backedUp(t);
  const bytes = snapshotIn(cp1);
  cp1.write({ [ENCRYPTION]: 'key: second\n' });
  writeFileSync(cp1.root + SNAPSHOT, bytes.subarray(0, -1));
  t.is((await assertRefused(t, cp1, `restore ${SNAPSHOT} --yes`, /nor a snapshot of etcd/)).exitCode, 5);

  writeFileSync(cp1.root + SNAPSHOT, bytes);
  const data = cp1.read('/var/lib/etcd/member/snap/db');
  const { keptAt, snapshot } = await succeed(cp1, `restore ${SNAPSHOT} --yes`);
  t.deepEqual(
    [snapshot, await markersOf(cp1), cp1.read(ENCRYPTION), cp1.read(`${keptAt}/snap/db`)],
    [SNAPSHOT, ['before'], 'key: second\n', data],
  );
  await world.settle();
  t.like(await cp1.status(), { problems: [], drift: [] });

  (await cp1.api()).put(marker('since'), { metadata: { name: 'since' } });
  t.like(await succeed(cp1, `restore ${SNAPSHOT} --yes`), { changed: false });
  t.deepEqual(await markersOf(cp1), ['before', 'since']);
  await succeed(cp1, `restore ${SNAPSHOT} --yes --again`);
  t.deepEqual(await markersOf(cp1), ['before']);
});

test.serial('a snapshot is refused on a new host, on another cluster, and beside members that live', async (t) => {
  const { world, cp1, cp2 } = await fakeCluster(t, 'cp2');
  cp1.write({ '/srv/': '' });
  await succeed(cp1, `backup ${BACKUP}`);
  const other = await withBackup(world, 'other', snapshotIn(cp1));
  await assertRefused(t, other, RESTORE, /is a snapshot of etcd alone/);
  await other.init();
  await world.settle();
  await assertRefused(t, other, `${RESTORE} --ignore-preflight-errors=all`, /\[SameCluster\]/);
  writeFileSync(`${cp2.root}/etcd.db`, readFileSync(other.root + BACKUP));
  const { error } = await assertRefused(t, cp2, 'restore /etcd.db --yes', /etcd is alive on cp1/);
  t.regex(error.hint, /backup verify.*reset --keep-etcd-data/);
});

test.serial('a snapshot is refused while the host lacks a key that its Secrets are encrypted with', async (t) => {
  const configWith = (...names) => {
    const keys = names.map((name) => ({ name, secret: btoa(name.padEnd(32)) }));
    return JSON.stringify({ resources: [{ resources: ['secrets'], providers: [{ secretbox: { keys } }] }] });
  };
  const { cp1 } = await backedUp(t, { files: { [ENCRYPTION]: configWith('new') } });
  (await cp1.api()).put(marker('sealed'), {
    metadata: { name: 'sealed' },
    data: { value: 'k8s:enc:secretbox:v1:old:x' },
  });
  await succeed(cp1, `backup ${BACKUP}`);
  writeFileSync(cp1.root + SNAPSHOT, snapshotIn(cp1));
  await assertRefused(t, cp1, `restore ${SNAPSHOT} --yes`, /\[StoredData\] .* with the secretbox key old, which/);
  cp1.write({ [ENCRYPTION]: configWith('new', 'old') });
  await succeed(cp1, `restore ${SNAPSHOT} --yes`);
});

test.serial('the encryption config of data that is set aside outlives later restores', async (t) => {
  const { cp1 } = await backedUp(t);
  const kept = [];
  for (const key of ['second', 'third']) {
    cp1.write({ [ENCRYPTION]: `key: ${key}\n` });
    const { warnings } = await succeed(cp1, `${RESTORE} --again`);
    kept.push(/The present one is kept as (\S+),/.exec(warnings.join())[1]);
  }
  t.deepEqual([ENCRYPTION, ...kept].map(cp1.read), ['key: first\n', 'key: second\n', 'key: third\n']);
  t.is((await cp1.disk.stat(kept[0])).mode, 0o600);
});

const WAL = '/var/lib/etcd/log';
const withOwnLog = async (t) => {
  const etcd = { local: { extraArgs: [{ name: 'wal-dir', value: WAL }] } };
  const cluster = await backedUp(t, { documents: { ClusterConfiguration: { etcd } } });
  return { ...cluster, log: cluster.cp1.read(`${WAL}/0.wal`) };
};

test.serial("with a wal-dir, etcd gets the restored data's log, and the old one is set aside", async (t) => {
  const { world, cp1, bytes, log } = await withOwnLog(t);
  const { keptAt } = await succeed(cp1, RESTORE);
  t.deepEqual([await markersOf(cp1), cp1.read(`${keptAt.replace('member', 'log')}/0.wal`)], [['before'], log]);
  await lose(cp1);
  const cp2 = await withBackup(world, 'cp2', bytes);
  await succeed(cp2, RESTORE);
  t.deepEqual(await markersOf(cp2), ['before']);
});

test.serial(
  'with a wal-dir, a restore that fails or is killed among its renames keeps data and log together',
  async (t) => {
    const { world, cp1, log } = await withOwnLog(t);
    const moments = [`rename ${WAL}`, 'rename /var/lib/etcd/.log.nodeboot-restore', 'rename /var/lib/etcd/member/wal'];
    const at = (moment) => (change) => change === `files ${moment}`;
    for (const moment of moments) {
      t.truthy((await disturb(cp1, 'fail', at(moment), () => resultOf(cp1, RESTORE))).struck);
      await world.settle();
      t.deepEqual([await markersOf(cp1), cp1.read(`${WAL}/0.wal`), leftoversOf(cp1)], [['before', 'after'], log, []]);
    }
    for (const moment of moments) await killWhen(cp1, at(moment), () => resultOf(cp1, RESTORE));
    const { keptAt } = await succeed(cp1, RESTORE);
    t.deepEqual(
      [await markersOf(cp1), cp1.read(`${keptAt.replace('member', 'log')}/0.wal`), leftoversOf(cp1)],
      [['before'], log, []],
    );
  },
);

test.serial('of several survivors, --keep-data names the one with the newest data', async (t) => {
  const { cp1, cp2, cp3, cp4 } = await fakeCluster(t, 'cp2', 'cp3', 'cp4');
  for (const machine of [cp3, cp4]) await lose(machine);
  cp2.pods.running('etcd').member.appliedIndex = 120;
  const hintOn = async (machine) =>
    (await assertRefused(t, machine, 'restore --keep-data --yes', /etcd is alive/)).error.hint;
  t.regex(
    await hintOn(cp1),
    /cp2 has the newest data \(this member has applied 100 entries, cp2 has applied 120\)\. Do not reset it/,
  );
  t.regex(await hintOn(cp2), /This member has the newest data .* 'nodeboot reset --keep-etcd-data' on the others/);
});
