// A schedule that encrypts, and that gives its backups to a command.
import { copyFileSync, readFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import test from 'ava';
import { keyPair, piped } from '../helpers/age.js';
import { configText } from '../helpers/config-text.js';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster, outcome } from '../helpers/fake-control-plane.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const [first, second] = await Promise.all([1, 2].map(keyPair));
const INTERVAL_MS = 3_600_000;
const command = ['/store', 'to/$(NODEBOOT_BACKUP_NAME)', '$HOME; *'];

const schedule = (machine, backup) =>
  machine.write({
    '/etc/nodeboot/config.yaml': configText({
      NodebootConfiguration: { daemon: { backup: { interval: '1h', ...backup } } },
    }),
  });

/** `store.calls` are the runs of the command, and `store.end` says how it ends. */
async function scheduled(t, backup) {
  const { cp1 } = await fakeCluster(t);
  await cp1.disk.write('/store', '', 0o755);
  cp1.write({ '/key': first.secret });
  const store = { calls: [], end: () => ({ exitCode: 0 }) };
  cp1.executables['/store'] = async (args, { input, env, signal }) => {
    store.calls.push({ args, name: env.NODEBOOT_BACKUP_NAME, bytes: await buffer(input) });
    return store.end(signal);
  };
  schedule(cp1, backup);
  cp1.startProcess('nodeboot', 'daemon');
  return { cp1, store };
}

async function statusOf(machine) {
  const { exitCode, probes } = await resultOf(machine, 'status');
  return `${exitCode} ${probes.flatMap(({ name, observed }) => (name === 'backup' ? observed : [])).join('; ')}`;
}

test.serial('the daemon prunes the encrypted backups that it cannot read, and only its own', async (t) => {
  const settings = { folder: '/backups', keep: 2 };
  const { cp1 } = await scheduled(t, settings);
  const names = async () => (await cp1.disk.list('/backups')).map((name) => name.replace(/-202[^0]\w+Z/, ''));
  await cp1.daemonPass();
  const { cp1: other } = await fakeCluster(t);
  await succeed(other, `backup /b --encrypt-to ${first.key}`);
  const theirs = 'cp1-20200101T000000Z.tar.age';
  copyFileSync(`${other.root}/b`, `${cp1.root}/backups/${theirs}`);

  // New keys make a backup due at once.
  for (const [{ key }, wanted] of [
    [second, ['cp1.tar', 'cp1.tar.age']],
    [first, ['cp1.tar.age', 'cp1.tar.age']],
  ]) {
    await pass(2000);
    schedule(cp1, { ...settings, encryptTo: [key] });
    await cp1.daemonPass();
    t.deepEqual(await names(), [theirs, ...wanted]);
    t.false((await cp1.daemonPass()).changed);
  }
  await succeed(cp1, `backup verify /backups/${(await cp1.disk.list('/backups')).at(-1)} --identity /key`);
  t.regex(await statusOf(cp1), /^0 The newest backup in \/backups/);

  cp1.pods.running('etcd').cluster.alarms = ['memberID:1 alarm:CORRUPT '];
  await pass(INTERVAL_MS);
  await outcome(cp1.daemonPass());
  t.deepEqual(await names(), [theirs, 'cp1.tar.age', 'cp1.tar.age', 'cp1.doubtful.tar.age']);
  t.regex(await statusOf(cp1), /^7 .*doubtful. etcd has an alarm/);
});

test.serial(
  'a command gets each backup and its name, and its failure fails status until a retry succeeds',
  async (t) => {
    const { cp1, store } = await scheduled(t, { command, encryptTo: [first.key] });
    const { daemon: report } = await cp1.daemonPass();
    const [{ args, name, bytes }] = store.calls;
    t.regex(name, /^cp1-\d{8}T\d{6}Z\.tar\.age$/);
    t.deepEqual(args, [`to/${name}`, '$HOME; *']);
    t.like(await piped(cp1, 'backup verify - --identity /key', bytes), { encrypted: true, sound: true });
    t.true(Math.abs(report.dueAt - report.lastBackupAt - INTERVAL_MS) < 1000);
    t.false((await cp1.daemonPass()).changed);
    t.regex(await statusOf(cp1), /^0 The newest backup that \/store took/);

    store.end = () => ({ exitCode: 1, stderr: 'sending\ndenied for password=hunter22\n' });
    await pass(INTERVAL_MS);
    for (const calls of [2, 3]) {
      const failed = await outcome(cp1.daemonPass());
      t.like(failed, {
        error: { code: 'BACKUP_NOT_SENT' },
        daemon: { next: 'soon', lastBackupAt: report.lastBackupAt },
      });
      t.is(store.calls.length, calls);
      t.is(await statusOf(cp1), "7 The backup's command, /store, failed: denied for password=<redacted>");
    }
    store.end = () => ({ exitCode: 0 });
    await cp1.daemonPass();
    t.regex(await statusOf(cp1), /^0 /);

    // Another command is tried at once, and so is one whose record is damaged.
    schedule(cp1, { command: ['/store'] });
    await cp1.daemonPass();
    cp1.write({ '/var/lib/nodeboot/backup-command.json': '{' });
    await cp1.daemonPass();
    t.is(store.calls.length, 6);

    cp1.pods.running('etcd').cluster.alarms = ['memberID:1 alarm:CORRUPT '];
    await pass(INTERVAL_MS);
    await outcome(cp1.daemonPass());
    t.regex(await statusOf(cp1), /^7 No sound backup can be taken/);
    t.is(store.calls.length, 6);

    await succeed(cp1, 'reset --force');
    t.false('/var/lib/nodeboot/backup-command.json' in cp1.tree());
  },
);

test.serial('a command that hangs is ended, and leaves the daemon free for as long before it is retried', async (t) => {
  const { cp1, store } = await scheduled(t, { command, timeout: '5m' });
  store.end = (signal) => pass(1e9, signal).catch(() => ({ timedOut: true }));
  await outcome(cp1.daemonPass());
  store.end = () => ({ exitCode: 0 });
  await cp1.daemonPass();
  t.is(await statusOf(cp1), "7 The backup's command, /store, had not ended at the deadline");
  await pass(300_000);
  await cp1.daemonPass();
  t.is(store.calls.length, 2);
  t.regex(await statusOf(cp1), /^0 /);
});

test.serial('with a folder too, a retry sends the same file, and never a plain one once there are keys', async (t) => {
  const { cp1, store } = await scheduled(t, { folder: '/backups', command });
  store.end = () => ({ exitCode: 1, stderr: 'denied' });
  for (let round = 0; round < 2; round++) await outcome(cp1.daemonPass()).then(() => pass(2000));
  const [name, ...more] = await cp1.disk.list('/backups');
  t.deepEqual([store.calls.map((call) => call.name), more], [[name, name], []]);
  t.true(store.calls[1].bytes.equals(readFileSync(`${cp1.root}/backups/${name}`)));
  t.regex(await statusOf(cp1), /^7 .*denied/);

  store.end = () => ({ exitCode: 0 });
  schedule(cp1, { folder: '/backups', command, encryptTo: [first.key] });
  for (const waitMs of [0, 2000, INTERVAL_MS]) await pass(waitMs).then(() => cp1.daemonPass());
  t.deepEqual(
    store.calls.slice(2).map(({ bytes }) => bytes.toString('latin1', 0, 3)),
    ['age', 'age'],
  );
  t.regex(await statusOf(cp1), /^0 /);
});

test.serial('a schedule needs a place, and its command must be a list of words', async (t) => {
  const { cp1 } = await fakeCluster(t);
  for (const [backup, message] of [
    [{ encryptTo: [first.key] }, /expected a folder or a command/],
    [{ command: 'rclone rcat x' }, /expected a list/],
    [{ command: ['rclone rcat x'] }, /each argument as an item of its own/],
    [{ command: [] }, /expected a program's name/],
  ]) {
    schedule(cp1, backup);
    t.regex((await resultOf(cp1, 'config validate')).error.message, message);
  }
});
