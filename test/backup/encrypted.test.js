// Backups that are encrypted, and that go through pipes.
import { createHash } from 'node:crypto';
import { copyFileSync, readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { PassThrough, Readable, Writable } from 'node:stream';
import { Decrypter, Encrypter } from 'age-encryption';
import test from 'ava';
import { keyPair, piped } from '../helpers/age.js';
import { configText } from '../helpers/config-text.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import { BACKUP, backedUp, lose, markersOf, withBackup } from '../helpers/fake-recovery.js';
import { assertRefused, resultOf, succeed } from '../helpers/fake-upgrade.js';
import { makeTree } from '../helpers/tree.js';

const [first, second, stranger] = await Promise.all([1, 2, 3].map(keyPair));
const FILE = '/srv/cluster.tar.age';
const TO = `--encrypt-to ${first.key} --encrypt-to ${second.key}`;
const KEYS = { '/first': first.secret, '/second': second.secret, '/stranger': stranger.secret };
const LAST = '/var/lib/nodeboot/last-backup';

function byLibrary(bytes) {
  const encrypter = new Encrypter();
  encrypter.addRecipient(first.key);
  return encrypter.encrypt(bytes).then(Buffer.from);
}

test.serial('a Secret is nowhere in the clear, and either key brings the cluster back on a new host', async (t) => {
  const { world, cp1 } = await backedUp(t);
  (await cp1.api()).put('/api/v1/namespaces/default/secrets/vault', {
    metadata: { name: 'vault' },
    data: { word: 'open-sesame' },
  });
  t.like(await succeed(cp1, `backup ${FILE} ${TO} --dry-run`), { encrypted: true, changed: true });
  const before = Object.keys(cp1.tree());
  const result = await succeed(cp1, `backup ${FILE} ${TO}`);
  t.deepEqual(
    Object.keys(cp1.tree()).filter((path) => !before.includes(path)),
    [FILE],
  );
  const bytes = readFileSync(cp1.root + FILE);
  t.deepEqual([result.bytes, statSync(cp1.root + FILE).mode & 0o777], [bytes.length, 0o600]);
  const decrypter = new Decrypter();
  decrypter.addIdentity(first.secret);
  const plain = Buffer.from(await decrypter.decrypt(bytes));
  for (const text of ['open-sesame', 'PRIVATE KEY', 'key: first', '10.0.0.11'])
    t.deepEqual([plain.includes(text), bytes.includes(text)], [true, false], text);

  await lose(cp1);
  const next = await withBackup(world, 'cp2', bytes);
  next.write(KEYS);
  t.like(await assertRefused(t, next, `restore ${BACKUP} --yes`, /is encrypted$/), {
    exitCode: 5,
    error: { code: 'BACKUP_ENCRYPTED' },
  });
  await assertRefused(t, next, `restore ${BACKUP} --yes --identity /stranger`, /no key in \/stranger opens it/);
  await assertRefused(t, next, `restore ${BACKUP} --yes --identity /absent`, /absent does not exist/);
  await succeed(next, `restore ${BACKUP} --yes --identity /second`);
  t.deepEqual(await markersOf(next), ['before', 'after']);
  t.deepEqual(
    Object.entries(next.tree())
      .flatMap(([path, text]) => (text.includes('AGE-SECRET') ? path : []))
      .sort(),
    Object.keys(KEYS),
  );

  // It is the same backup once it is decrypted.
  writeFileSync(next.root + BACKUP, plain);
  t.truthy((await succeed(next, `restore ${BACKUP} --yes`)).restoredAt);
});

test.serial('a wrong key is refused before anything is written, and a secret one is never repeated', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const problems = [
    [first.secret, /found a secret key/],
    [first.key.slice(0, -1), /cut off or mistyped/],
    ['ssh-ed25519', /SSH/],
    ['/keys.txt', /does not begin with age1/],
    ['', /found nothing/],
  ];
  for (const [key, message] of problems) await assertRefused(t, cp1, `backup /b.age --encrypt-to=${key}`, message);

  const config = (fields) => configText({ NodebootConfiguration: fields });
  cp1.write({
    '/a.yaml': config({ backup: { encryptTo: [first.secret] } }),
    '/b.yaml': config({ daemon: { backup: { folder: '/b', encryptTo: first.secret } } }),
    '/c.yaml': config({ restore: { identity: first.secret } }),
    '/d.yaml': config({ backup: { encryptTo: [] } }),
    '/some.tar': 'text',
  });
  for (const line of [
    ...['a', 'b', 'c', 'd'].map((name) => `backup /b.age --config /${name}.yaml`),
    `backup /b.age --encrypt-to ${first.secret}`,
    `backup verify /some.tar --identity ${first.secret}`,
  ]) {
    const { exitCode, stdout, stderr } = await cp1.cli(`nodeboot ${line} --verbose -o json`);
    t.is(exitCode, 2, line);
    t.notRegex(stdout + stderr, new RegExp(first.secret.slice(16, 28), 'i'));
  }
  t.regex((await succeed(cp1, 'backup /b.age')).warnings.join(), /is not encrypted/);
});

test.serial("only this cluster's own encrypted backup is replaced, and only by an encrypted one", async (t) => {
  const { cp1, bytes } = await backedUp(t);
  const { cp1: other } = await fakeCluster(t);
  await succeed(cp1, `backup ${BACKUP} ${TO}`);
  await succeed(cp1, `backup ${BACKUP} --encrypt-to ${stranger.key}`);
  await assertRefused(t, cp1, `backup ${BACKUP}`, /it is encrypted, and without --encrypt-to/);
  copyFileSync(cp1.root + BACKUP, `${other.root}/theirs`);
  await assertRefused(t, other, `backup /theirs ${TO}`, /a backup of another cluster/);
  writeFileSync(cp1.root + FILE, await byLibrary(bytes));
  await assertRefused(t, cp1, `backup ${FILE} ${TO}`, /is not replaced/);

  // What a killed backup leaves.
  writeFileSync(`${cp1.root}/srv/.old.nodeboot-new`, readFileSync(cp1.root + BACKUP).subarray(0, 2000));
  await succeed(cp1, `backup ${BACKUP} ${TO}`);
  t.deepEqual(await cp1.disk.list('/srv'), ['cluster.tar', 'cluster.tar.age']);
  cp1.pods.running('etcd').cluster.alarms = ['memberID:1 alarm:CORRUPT '];
  await assertRefused(t, cp1, `backup ${BACKUP} ${TO}`, /would be doubtful/);
});

for (const options of ['', TO])
  test.serial(
    `${options ? 'an encrypted' : 'a plain'} backup goes out and comes back through a pipe, unless it is damaged`,
    async (t) => {
      const { cp1 } = await backedUp(t, { files: KEYS });
      const temporary = (cp1.env.TMPDIR = makeTree(t, {}));
      t.like(await piped(cp1, `backup - --dry-run ${options}`.trim()), {
        ok: true,
        stdout: '',
        output: Buffer.alloc(0),
      });
      const { output, ...taken } = await piped(cp1, `backup - ${options}`.trim());
      t.like(taken, { ok: true, file: '-', bytes: output.length, stdout: '', encrypted: !!options });
      t.like(await piped(cp1, 'backup verify - --identity /first', output), { kind: 'backup', sound: true });
      (await cp1.api()).put('/api/v1/namespaces/default/configmaps/late', { metadata: { name: 'late' } });

      const RESTORE = 'restore - --identity /first';
      const before = cp1.snapshot();
      const altered = output.map((byte, at) => (at === output.length - 2000 ? byte ^ 1 : byte));
      for (const damaged of [output.subarray(0, -1), output.subarray(0, 100), altered, Buffer.alloc(0)])
        t.like(await piped(cp1, `${RESTORE} --yes`, damaged), { exitCode: 5, error: { code: 'BACKUP_INVALID' } });
      t.regex((await piped(cp1, RESTORE, output)).error.hint, /Pass --yes/);
      t.like(await piped(cp1, `${RESTORE} --dry-run`, output), { ok: true, changed: true });
      t.deepEqual(cp1.snapshot(), before);

      // A kill at any moment would find no name to leave behind.
      async function* watched() {
        for (let at = 0; at < output.length; at += 5000)
          yield (t.deepEqual(readdirSync(temporary), []), output.subarray(at, at + 5000));
      }
      const stdin = Readable.from(watched(), { highWaterMark: 0 });
      t.like(await piped(cp1, `${RESTORE} --yes`, undefined, { stdin }), { ok: true });
      t.deepEqual([await markersOf(cp1), readdirSync(temporary)], [['before', 'after'], []]);
    },
  );

test.serial('a reader that goes or hangs, and a terminal, get no backup that counts', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const to = async (stdout) => (await piped(cp1, 'backup - --timeout 20s', undefined, { stdout })).error;
  const gone = new Writable({
    write: (_, __, done) => done(Object.assign(new Error('write EPIPE'), { code: 'EPIPE' })),
  });
  t.like(await to(gone), {
    code: 'BACKUP_NOT_SENT',
    message: 'Standard output did not take the whole backup: its reader has gone',
  });
  t.regex((await to(new Writable({ write() {} }))).message, /the deadline passed/);
  t.like(await to({ isTTY: true }), { code: 'USAGE' });
  t.false(LAST in cp1.tree());
  await piped(cp1, 'backup -');
  t.true(LAST in cp1.tree());
});

test.serial('standard input is refused if it is silent, a terminal, or a snapshot alone', async (t) => {
  const { cp1 } = await fakeCluster(t);
  cp1.write(KEYS);
  const from = async (stdin) => (await piped(cp1, 'restore - --yes --timeout 20s', undefined, { stdin })).error;
  t.like(await from(new PassThrough()), { code: 'INPUT_TIMEOUT' });
  t.like(await from({ isTTY: true }), { code: 'USAGE' });

  const snapshot = Buffer.concat([Buffer.from('data'), createHash('sha256').update('data').digest()]);
  t.like(await piped(cp1, 'backup verify -', snapshot), { kind: 'snapshot', snapshotBytes: 36 });
  t.regex((await from(Readable.from([snapshot]))).message, /only from a plain file/);
  writeFileSync(`${cp1.root}/snapshot.age`, await byLibrary(snapshot));
  t.regex(
    (await resultOf(cp1, 'restore /snapshot.age --identity /first --yes')).error.message,
    /only from a plain file/,
  );

  cp1.env.TMPDIR = `${cp1.root}/absent`;
  t.regex((await from(Readable.from([snapshot]))).hint, /TMPDIR/);
});
