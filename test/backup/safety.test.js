// Which backups may replace which, where they may be written, and what `backup verify` says of them.
import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import test from 'ava';
import { readBackup } from '../../src/backup/read.observe.ts';
import { archiveOf } from '../../src/backup/format.ts';
import { backupVerify, parseConfig } from '../../src/index.ts';
import { pinsOf } from '../../src/pki/inspect.ts';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { JOINABLE, fakeCluster, outcome } from '../helpers/fake-control-plane.js';
import { BACKUP, backedUp, lose, markersOf, withBackup } from '../helpers/fake-recovery.js';
import { assertRefused, resultOf, succeed } from '../helpers/fake-upgrade.js';

const ALARM = 'memberID:1 alarm:CORRUPT ';
const INTERVAL_MS = 120_000;
const SCHEDULE = { NodebootConfiguration: { daemon: { backup: { folder: '/backups', interval: '2m', keep: 2 } } } };
const mounts = (...paths) => ({
  '/proc/self/mountinfo': ['/', ...paths].map((path) => `30 1 8:17 / ${path} rw - ext4 /dev/sdb rw\n`).join(''),
});
const clusterIdOf = async (machine) => (await machine.api()).get('/api/v1/namespaces/kube-system').metadata.uid;
const snapshotIn = (machine, path) => execFileSync('tar', ['-xOf', machine.root + path, 'etcd.db']);

async function scheduled(t, files) {
  const cluster = await backedUp(t, { files });
  cluster.cp1.write({ '/etc/nodeboot/config.yaml': configText(SCHEDULE) });
  cluster.cp1.startProcess('nodeboot', 'daemon');
  return cluster;
}

/** One reconcile in each of the next intervals. Gives the folder's names afterwards. */
async function reconciles(machine, count) {
  for (let round = 0; round < count; round++) {
    await pass(INTERVAL_MS + 1000);
    await outcome(machine.daemonPass());
  }
  return machine.disk.list('/backups');
}

/** A new cluster on the same host, with the CAs and the service account's key of the old one. */
async function initAgain(machine) {
  const keys = Object.entries(machine.tree()).filter(([path]) =>
    /pki\/(etcd\/)?(front-proxy-)?[cs]a\.(crt|key|pub)$/.test(path),
  );
  await machine.reset({ '--discard-etcd-data': true });
  machine.write(Object.fromEntries(keys));
  await machine.init(JOINABLE, SCHEDULE);
  await machine.world.settle();
}

/** Writes a backup again without the fields that release 55f60ca did not have. */
async function asEarlierRelease(machine, path) {
  const { files, version, createdAt, hostname, address, port, state, record, members } = await readBackup(
    machine.disk.readStream(path),
    path,
  );
  const data = snapshotIn(machine, path);
  const index = { version, createdAt, hostname, address, port, state, record, members };
  await machine.disk.writeStream(path, archiveOf({ ...index, files }, { size: data.length, content: [data] }), 0o600);
}

test.serial(
  'backup verify names the cluster, version and time, on a host without a cluster and without root',
  async (t) => {
    const { world, cp1, bytes } = await backedUp(t);
    const laptop = await withBackup(world, 'laptop', bytes);
    laptop.intercept = (context) => ({
      ...context,
      host: { ...context.host, system: { ...context.host.system, isRoot: () => false } },
    });
    const before = laptop.tree();
    const result = await succeed(laptop, `backup verify ${BACKUP}`);
    t.like(result, {
      ...{ changed: false, kind: 'backup', sound: true, nodeName: 'cp1', clusterName: 'kubernetes' },
      ...{ clusterId: await clusterIdOf(cp1), kubernetesVersion: 'v1.34.3', endpoint: 'api.example:6443' },
      caPins: pinsOf(cp1.read('/etc/kubernetes/pki/ca.crt')),
    });
    t.true(Date.now() - Date.parse(result.createdAt) < 60_000);
    t.regex(
      (await laptop.cli(`nodeboot backup verify ${BACKUP}`)).stdout,
      /is a whole backup\n[^]*Version: +v1\.34\.3[^]*Sound: +yes/,
    );
    t.deepEqual(laptop.tree(), before);

    const config = parseConfig('init', configText({ Nodeboot: { backup: { file: BACKUP } } }));
    t.like(await laptop.run((context) => backupVerify(config, context)), {
      checksum: bytes.toString('hex', bytes.length - 32),
    });
    writeFileSync(`${laptop.root}/srv/etcd.db`, snapshotIn(cp1, BACKUP));
    t.like(await succeed(laptop, 'backup verify /srv/etcd.db'), { kind: 'snapshot' });
    copyFileSync(new URL('../fixtures/55f60ca/backup.tar', import.meta.url), `${laptop.root}/srv/old.tar`);
    t.like(await succeed(laptop, 'backup verify /srv/old.tar'), {
      kubernetesVersion: 'v1.32.3',
      sound: undefined,
      clusterId: undefined,
    });
  },
);

test.serial('backup verify fails for a file that is cut, empty, absent or something else', async (t) => {
  const { cp1, bytes } = await backedUp(t);
  const database = Buffer.concat([Buffer.alloc(16), Buffer.from('edda0ced', 'hex'), Buffer.alloc(4076)]);
  const cases = [
    [bytes.subarray(0, -1), /cut off or altered/],
    [database, /a database of etcd's that does not end with its checksum/],
    ['', /is empty/],
    ['notes'.repeat(100), /neither a backup/],
  ];
  for (const [content, message] of cases) {
    writeFileSync(cp1.root + BACKUP, content);
    t.like(await assertRefused(t, cp1, `backup verify ${BACKUP}`, message), {
      exitCode: 5,
      error: { code: 'BACKUP_INVALID' },
    });
  }
  t.like(await resultOf(cp1, 'backup verify /srv'), { exitCode: 5 });
  for (const line of ['backup verify /srv/none', 'backup verify']) t.like(await resultOf(cp1, line), { exitCode: 2 });
});

test.serial('a backup is doubtful with an alarm, an unfinished run or no leader, and then replaces none', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  const { cluster } = cp1.pods.running('etcd');
  t.like(await succeed(cp1, 'backup /sound.tar'), { sound: true, doubts: [] });
  const assertDoubtful = async (name, doubt) => {
    await assertRefused(t, cp1, 'backup /sound.tar', /is not replaced: the new backup would be doubtful/);
    t.like(await succeed(cp1, `backup /${name}.tar`), { sound: false });
    const { sound, doubts, warnings } = await succeed(cp1, `backup verify /${name}.tar`);
    t.deepEqual([sound, doubts.length], [false, 1]);
    t.regex(warnings.join(), doubt);
  };
  cluster.alarms = [ALARM];
  await assertDoubtful('alarm', /alarm:CORRUPT/);
  cluster.alarms = [];
  t.like(await succeed(cp1, 'backup /alarm.tar'), { sound: true });

  const change = () => cp1.init({ ...JOINABLE, '--kubelet-arg': ['v=3'] });
  await killWhen(cp1, (step) => step.startsWith('service restart'), change);
  await assertDoubtful('unfinished', /is unfinished/);
  await change();
  await lose(cp2);
  cluster.alarms = ['etcdserver: no leader'];
  await assertDoubtful('alone', /has no leader/);
  t.regex((await succeed(cp1, 'restore /alone.tar --dry-run')).warnings.join(), /is a doubtful backup/);
});

test.serial("a backup replaces its own cluster's alone, though another has the same CA", async (t) => {
  const { cp1, bytes } = await backedUp(t);
  for (const name of ['old', 'own']) {
    writeFileSync(`${cp1.root}/srv/${name}.tar`, bytes);
    await asEarlierRelease(cp1, `/srv/${name}.tar`);
  }
  await succeed(cp1, 'backup /srv/own.tar');
  writeFileSync(`${cp1.root}/srv/cut.tar`, bytes.subarray(0, 600));
  await assertRefused(t, cp1, 'backup /srv/cut.tar', /is not replaced: it is damaged/);

  await initAgain(cp1);
  await assertRefused(t, cp1, `backup ${BACKUP}`, /is not replaced: it is a backup of another cluster/);
  await assertRefused(t, cp1, 'backup /srv/old.tar', /nothing shows that it is of this cluster/);
  await assertRefused(t, cp1, `restore ${BACKUP} --yes --ignore-preflight-errors=all`, /\[SameCluster\]/);
  await succeed(cp1, `restore ${BACKUP} --yes --ignore-preflight-errors=SameCluster`);
  t.deepEqual(await markersOf(cp1), ['before']);
  await succeed(cp1, `backup ${BACKUP}`);
});

for (const release of ['this', 'an earlier'])
  test.serial(
    `after reset and init, the scheduled backups that ${release} release took of the old cluster stay`,
    async (t) => {
      const { cp1 } = await scheduled(t);
      const age = async (names) => {
        for (const name of release === 'this' ? [] : names) await asEarlierRelease(cp1, `/backups/${name}`);
        return names;
      };
      const first = await age(await reconciles(cp1, 2));
      const old = await age(await reconciles(cp1, 1));
      t.deepEqual([old.length, old[0]], [2, first[1]], 'its own cluster prunes them');

      await initAgain(cp1);
      if (release === 'this') t.regex((await cp1.status()).warnings.join(), /holds no backup of this node and cluster/);
      const all = await reconciles(cp1, 4);
      t.deepEqual([all.length, all.slice(0, 2)], [4, old]);
    },
  );

test.serial('doubtful scheduled backups are failures, push out no sound one, and are two at most', async (t) => {
  const { cp1 } = await scheduled(t);
  const sound = await reconciles(cp1, 2);
  const { lastBackupAt } = (await cp1.daemonPass()).daemon;
  const { cluster } = cp1.pods.running('etcd');
  cluster.alarms = [ALARM];
  const [, , first] = await reconciles(cp1, 1);
  t.regex(first, /\.doubtful\.tar$/);
  const names = await reconciles(cp1, 4);
  t.deepEqual([names.length, names.slice(0, 3)], [4, [...sound, first]]);

  const { error, daemon } = await outcome(cp1.daemonPass());
  t.regex(error.message, /No sound backup can be taken.*CORRUPT/);
  t.deepEqual([daemon.lastBackupAt, await cp1.disk.list('/backups')], [lastBackupAt, names]);
  cluster.alarms = [];
  t.regex((await resultOf(cp1, 'status')).problems.join(), /^The newest backup, \S+, is doubtful/);

  await cp1.daemonPass();
  const after = await cp1.disk.list('/backups');
  t.deepEqual([after.length, after[0], after.join().includes('doubtful')], [2, sound[1], false]);
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial('nothing is written below a mount of /etc/fstab that is absent, and status fails', async (t) => {
  const { cp1 } = await scheduled(t, {
    '/etc/fstab': 'nas:/b /backups nfs nofail 0 0\n',
    '/backups/': '',
    ...mounts(),
  });
  await assertRefused(t, cp1, 'backup /backups/b.tar', /^\/backups is not mounted/);
  t.deepEqual(await reconciles(cp1, 1), []);
  t.regex((await resultOf(cp1, 'status')).problems.join(), /^\/backups is not mounted/);
  cp1.write(mounts('/backups'));
  t.is((await reconciles(cp1, 1)).length, 1);
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial('the daemon remembers a mount that was made by hand, until it is told that this is gone', async (t) => {
  const { cp1 } = await scheduled(t, { '/backups/': '', ...mounts('/backups') });
  await reconciles(cp1, 1);
  cp1.remove('/backups');
  cp1.write(mounts());
  await reconciles(cp1, 1);
  t.falsy(await cp1.disk.stat('/backups'));
  const { error } = await resultOf(cp1, 'status');
  t.regex(error.message, /^\/backups is not mounted/);
  cp1.remove(/remove (\S+)\.$/.exec(error.hint)[1]);
  t.is((await reconciles(cp1, 1)).length, 1);
});

test.serial(
  "the next backup removes a killed one's draft, and leaves another node's that may be under way",
  async (t) => {
    const { cp1, cp2 } = await fakeCluster(t, 'cp2');
    const [own, theirs] = await Promise.all(
      [cp1, cp2].map(
        async (machine) => (
          await succeed(machine, 'backup /b.tar'),
          readFileSync(`${machine.root}/b.tar`).subarray(0, -500)
        ),
      ),
    );
    cp1.write({ '/srv/': '' });
    const drafts = { own, busy: theirs, abandoned: theirs, bundle: 'no backup', begun: '' };
    const draftOf = (name) => `.${name}.tar.nodeboot-new`;
    for (const [name, content] of Object.entries(drafts)) {
      const time = new Date(Date.now() - (['abandoned', 'bundle'].includes(name) ? 86_400_000 : 0));
      writeFileSync(`${cp1.root}/srv/${draftOf(name)}`, content);
      utimesSync(`${cp1.root}/srv/${draftOf(name)}`, time, time);
    }
    await succeed(cp1, 'backup /srv/next.tar --dry-run');
    t.is((await cp1.disk.list('/srv')).length, 5);
    await succeed(cp1, 'backup /srv/next.tar');
    t.deepEqual(await cp1.disk.list('/srv'), [...['begun', 'bundle', 'busy'].map(draftOf), 'next.tar']);
    await assertRefused(t, cp1, 'backup /srv/busy.tar', /The node cp2 is writing/);
  },
);

test.serial("no backup is written of data that is not the cluster's", async (t) => {
  const { cp1 } = await backedUp(t);
  cp1.write({ '/var/lib/etcd/member/nodeboot-cluster': 'another\n' });
  const { error } = await assertRefused(t, cp1, 'backup /srv/new.tar', /holds the data of the cluster another/);
  t.is(error.code, 'ETCD_DATA_MISSING');
});
