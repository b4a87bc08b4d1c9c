// The cipher against the real age, and the built command on real pipes.
import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { Decrypter, generateHybridIdentity, identityToRecipient } from 'age-encryption';
import test from 'ava';
import { decrypt, encrypt } from '../../src/backup/age/cipher.ts';
import { HEAD_BYTES } from '../../src/backup/age/header.ts';
import { readIdentities } from '../../src/backup/age/identity.observe.ts';
import { recipientsSchema } from '../../src/backup/age/keys.ts';
import { peekLabel } from '../../src/backup/peek.observe.ts';
import { createFiles } from '../../src/host/files.ts';
import { keyPair } from '../helpers/age.js';
import { nodeboot, nodebootJson } from '../helpers/cli.js';
import { makeTree } from '../helpers/tree.js';

const withAge = spawnSync('age', ['--version']).error ? test.skip : test;
const [first, second] = await Promise.all([1, 2].map(keyPair));
const PLAIN = fileURLToPath(new URL('../fixtures/backup-v1.tar', import.meta.url));
const ENCRYPTED = `${PLAIN}.age`;
const CHUNK = 2 ** 16;

const inParts = (bytes, size = 50_001) =>
  Readable.from(
    Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size)),
  );
const seal = (bytes, keys) => buffer(encrypt(inParts(bytes), keys, ['a-note', 'x'.repeat(5000)]));
const errors = { locked: () => new Error('locked'), damaged: () => new Error('damaged') };
const open = (bytes, secrets, size) =>
  buffer(decrypt(bytes.subarray(0, HEAD_BYTES), inParts(bytes, size), secrets, errors));

withAge('age opens what nodeboot encrypts, and the reverse, at every edge of a chunk', async (t) => {
  const root = makeTree(t, { '/key': second.secret });
  for (const size of [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK, 257 * CHUNK + 7]) {
    const plain = randomBytes(size);
    const age = (input, ...args) => execFileSync('age', args, { input, maxBuffer: Infinity });
    t.true(age(await seal(plain, [first.key, second.key]), '-d', '-i', `${root}/key`).equals(plain));
    const theirs = age(plain, '-r', second.key);
    t.true((await open(theirs, [first.secret, second.secret], size > CHUNK ? undefined : 100)).equals(plain));
  }
});

test('as many post-quantum keys as are taken fit the header', async (t) => {
  const secrets = await Promise.all(Array.from({ length: 20 }, generateHybridIdentity));
  const keys = recipientsSchema.parse(await Promise.all(secrets.map(identityToRecipient)));
  t.false(recipientsSchema.safeParse([...keys, first.key]).success);
  const sealed = await seal(Buffer.from('text'), keys);
  const identities = await readIdentities(createFiles(makeTree(t, { '/key': secrets.at(-1) })), '/key');
  t.is(String(await open(sealed, identities)), 'text');
  const library = new Decrypter();
  library.addIdentity(secrets[0]);
  t.is(await library.decrypt(sealed, 'text'), 'text');
});

test('a file that is cut, altered, reordered or made longer does not decrypt', async (t) => {
  const sealed = await seal(randomBytes(3 * CHUNK), [first.key]);
  const size = CHUNK + 16;
  const start = sealed.length - 3 * size;
  const chunk = (n) => sealed.subarray(start + n * size, start + (n + 1) * size);
  const flipped = (at) => sealed.map((byte, index) => (index === at ? byte ^ 1 : byte));
  const cases = [
    ...[30, start - 17, start - 1, start, start + 5, start + size, -size, -16, -1].map((end) =>
      sealed.subarray(0, end),
    ),
    ...[200, start - 20, start - 1, start, sealed.length - 1].map(flipped),
    Buffer.concat([sealed.subarray(0, start), chunk(1), chunk(0), chunk(2)]),
    Buffer.concat([sealed, Buffer.from('\n')]),
  ];
  for (const damaged of cases) await t.throwsAsync(open(damaged, [first.secret]), { message: 'damaged' });
  await t.throwsAsync(open(sealed, [second.secret]), { message: 'locked' });
});

test('an identity file is read as people save it, and its errors quote no key', async (t) => {
  const root = makeTree(t, {});
  const read = (content) => (writeFileSync(`${root}/key`, content), readIdentities(createFiles(root), '/key'));
  const text = `# created: 2027-01-04T11:00:00Z\n# public key: ${first.key}\n${first.secret}\n`;
  for (const content of [
    text,
    `\uFEFF${text.replaceAll('\n', '\r\n')}`,
    Buffer.from(`\uFEFF${text}`, 'utf16le'),
    `Public key: ${first.key}\n\n  ${first.secret}  # the vault's`,
    `# ${second.secret}\nKEY="${first.secret.toLowerCase()}"`,
  ])
    t.deepEqual(await read(content), [first.secret]);
  t.deepEqual(await read(text + second.secret), [first.secret, second.secret]);

  await t.throwsAsync(read(text.slice(0, -2)), { message: '/key:3: the key is cut off or mistyped' });
  for (const content of ['', first.key, '-----BEGIN OPENSSH PRIVATE KEY-----'])
    await t.throwsAsync(read(content), { message: '/key has no line that begins with AGE-SECRET-KEY-' });
  await t.throwsAsync(read(readFileSync(ENCRYPTED)), { message: '/key is itself encrypted' });
});

test('an encrypted backup of version 1 is known without a key, and read with one from a file or a pipe', async (t) => {
  t.like(await peekLabel(createFiles(), ENCRYPTED), { nodeName: 'cp1', hasSnapshot: true });
  const key = `${makeTree(t, { '/key': first.secret })}/key`;
  const verify = async (file, input) =>
    (await nodebootJson(['backup', 'verify', file, '--identity', key], { input })).json;
  const { checksum, encrypted } = await verify(PLAIN);
  t.false(encrypted);
  t.like(await verify(ENCRYPTED), { checksum, encrypted: true, nodeName: 'cp1' });
  t.like(await verify('-', readFileSync(ENCRYPTED)), { checksum, encrypted: true, file: '-' });
  t.like(await verify('-', ''), { error: { code: 'BACKUP_INVALID', message: 'standard input is empty' } });
});

test("when stdout is the backup's, even a mistake in the line leaves it empty", async (t) => {
  for (const mistake of [['--encrypt-to', first.secret], ['--no-such-option']]) {
    const { exitCode, stdout, stderr } = await nodeboot(['backup', '-', ...mistake, '-o', 'json']);
    t.deepEqual([exitCode, stdout, JSON.parse(stderr.split('\n').at(-1)).ok], [2, '', false]);
  }
});
