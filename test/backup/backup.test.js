import { execFileSync } from 'node:child_process';
import { readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster, outcome } from '../helpers/fake-control-plane.js';
import { BACKUP, ENCRYPTION, WITH_ENCRYPTION, backedUp, lose } from '../helpers/fake-recovery.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

test.serial('a backup is a private tar archive, with the files that the manifests lead to and no others', async (t) => {
  const { apiServer } = WITH_ENCRYPTION;
  const extraArgs = [
    ...apiServer.extraArgs,
    { name: 'admission-control-config-file', value: '/enc/admission.yaml' },
    { name: 'audit-log-path', value: '/enc/audit.log' },
  ];
  const beside = {
    'admission.yaml': 'plugins: [{ path: limits.yaml }, { configuration: { kubeConfigFile: /enc/hook.conf } }]',
    'limits.yaml': 'back: admission.yaml',
    'hook.conf': 'certificate-authority: hook.der',
    'hook.der': Buffer.from([0x30, 0x82, 0xff]),
    'audit.log': 'events',
    'unrelated.txt': 'notes',
  };
  const files = Object.fromEntries(
    Object.entries(beside).map(([name, text]) => [`/etc/kubernetes/encryption/${name}`, text]),
  );
  const { cp1 } = await backedUp(t, {
    files,
    documents: { ClusterConfiguration: { apiServer: { ...apiServer, extraArgs } } },
  });

  const { warnings, bytes } = await succeed(cp1, `backup ${BACKUP}`);
  t.deepEqual([statSync(cp1.root + BACKUP).mode & 0o777, statSync(cp1.root + BACKUP).size], [0o600, bytes]);
  const names = execFileSync('tar', ['-tf', cp1.root + BACKUP], { encoding: 'utf8' })
    .trim()
    .split('\n');
  t.deepEqual([names[0], names.at(-1)], ['backup.json', 'etcd.db']);
  t.deepEqual(names.flatMap((name) => name.split('/encryption/')[1] ?? []).sort(), [
    'admission.yaml',
    'config.yaml',
    'hook.conf',
    'limits.yaml',
  ]);
  t.true(
    ['pki/ca.key', 'pki/sa.key', 'manifests/etcd.yaml'].every((name) => names.includes(`files/etc/kubernetes/${name}`)),
  );
  t.false(names.some((name) => /kubelet\.conf|kubelet-client-current/.test(name)));
  t.regex(warnings.join(), /hook.der is not in the backup/);
});

test.serial(
  'a backup that fails or is killed leaves the earlier one, and no other kind of file is replaced',
  async (t) => {
    const { cp1, bytes } = await backedUp(t);
    const { cluster } = cp1.pods.running('etcd');
    cluster.cutsSnapshots = true;
    t.like(await resultOf(cp1, `backup ${BACKUP}`), { exitCode: 4, error: { code: 'ETCD_UNAVAILABLE' } });
    cluster.cutsSnapshots = false;
    await killWhen(
      cp1,
      (change) => change.includes('writeStream'),
      () => resultOf(cp1, `backup ${BACKUP}`),
    );
    t.like(await succeed(cp1, `backup ${BACKUP} --dry-run`), { changed: true });
    t.true(readFileSync(cp1.root + BACKUP).equals(bytes));

    cp1.write({ '/srv/notes': 'mine', '/srv/folder/': '' });
    symlinkSync('cluster.tar', `${cp1.root}/srv/link`);
    const before = cp1.snapshot();
    for (const path of ['/srv/notes', '/srv/folder', '/srv/link', '/no/such/folder'])
      t.like(await resultOf(cp1, `backup ${path}`), { exitCode: 3, error: { code: 'FILE_ERROR' } });
    cp1.diskUsage.bytes.free = 1000;
    t.regex((await resultOf(cp1, 'backup /srv/new.tar')).error.message, /needs .* and 1000 bytes are free/);
    t.deepEqual(cp1.snapshot(), before);
  },
);

test.serial('no backup is written that could not be restored, or of a worker', async (t) => {
  const { cp1, w1 } = await fakeCluster(t, 'w1');
  t.like(await resultOf(w1, 'backup /b.tar'), { exitCode: 2 });
  t.like(await resultOf(cp1, 'backup'), { exitCode: 2, error: { message: 'No file is given' } });
  cp1.write({ '/etc/kubernetes/pki/ca.crt': 'garbage' });
  t.regex((await resultOf(cp1, 'backup /b.tar')).error.message, /ca.crt holds no certificate/);
  t.false('/b.tar' in cp1.tree());
});

test.serial('a member without a quorum still gives a backup, with a warning', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  await lose(cp2);
  t.regex((await succeed(cp1, 'backup /b.tar')).warnings.join(), /has no leader/);
});

test.serial('the daemon takes backups on a schedule, and removes only old ones of its own', async (t) => {
  const { cp1 } = await backedUp(t);
  const daemon = { backup: { folder: '/backups', interval: '2m', keep: 2 } };
  const others = ['cp1-2-20200101T000000Z.tar', 'cp1-29990101T000000Z.tar', 'cp1-notes.tar'];
  cp1.write({ '/etc/nodeboot/config.yaml': configText({ NodebootConfiguration: { daemon } }), '/backups/': '' });
  for (const name of [...others, '.cp1-20200101T000000Z.tar.nodeboot-new'])
    writeFileSync(`${cp1.root}/backups/${name}`, '');
  const written = [];
  for (let round = 0; round < 3; round++) {
    const { changes, daemon: report } = await cp1.daemonPass();
    written.push(changes.at(-1).target.replace('/backups/', ''));
    t.true(Math.abs(report.dueAt - report.lastBackupAt - 120_000) < 1000);
    t.false((await cp1.daemonPass()).changed);
    await pass(120_000);
  }
  t.deepEqual(await cp1.disk.list('/backups'), [...others, ...written.slice(1)].sort());

  cp1.remove(ENCRYPTION);
  cp1.pods.running('etcd').cluster.cutsSnapshots = true;
  await pass(120_000);
  const { error, warnings } = await outcome(cp1.daemonPass());
  t.deepEqual([error.code, (await cp1.disk.list('/backups')).length], ['ETCD_UNAVAILABLE', 5]);
  t.regex(warnings.join(), /newest backup in \/backups is 4 minutes old/);
});
