import { randomBytes } from 'node:crypto';
import { createWriteStream, existsSync, openSync, readFileSync, statSync } from 'node:fs';
import { Readable } from 'node:stream';
import test from 'ava';
import { createExec } from '../../src/host/exec.ts';
import { writePrivately } from '../../src/host/write-pipe.ts';
import { eventually } from '../helpers/lab.js';
import { makeTree } from '../helpers/tree.js';

const BYTES = randomBytes(2 ** 22);
const exec = createExec(process.env);
const feed = (script, options) =>
  exec.run('sh', ['-c', script], { input: Readable.from([BYTES]), timeoutMs: 0, ...options });

const pidIn = (cwd) => eventually('the child', () => readFileSync(`${cwd}/pid`, 'utf8').trim());
const untilEnded = (pid) =>
  eventually('its end', () => !existsSync(`/proc/${pid}`) || /\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8')));

test('a program gets the whole stream, and what it prints of it is dropped', async (t) => {
  const cwd = makeTree(t, {});
  t.like(await feed('tee "$NAME"', { cwd, env: { NAME: 'copy' } }), { exitCode: 0, stdout: '' });
  t.true(readFileSync(`${cwd}/copy`).equals(BYTES));
});

test('a program fails by its exit code, by a signal, by not starting, and by leaving a part unread', async (t) => {
  t.like(await feed('echo denied >&2; exit 3'), { exitCode: 3, stderr: 'denied\n' });
  t.like(await feed('cat; kill $$'), { exitCode: undefined, stderr: 'sh was ended by SIGTERM' });
  t.like(await feed('head -c 1'), { exitCode: undefined, stderr: 'sh ended before it had read all of its input' });
  t.like(await exec.run('/absent', [], { input: Readable.from([BYTES]) }), { startError: 'ENOENT' });
  t.like(await feed('exec sleep 600', { timeoutMs: 1 }), { exitCode: undefined, timedOut: true });
});

test("when the stream fails, the program's children never see it end", async (t) => {
  const cwd = makeTree(t, {});
  async function* input() {
    yield BYTES;
    throw new Error('cut');
  }
  await t.throwsAsync(feed(`sh -c 'echo $$ >pid; cat; touch stored'; true`, { cwd, input: input() }), {
    message: 'cut',
  });
  await untilEnded(await pidIn(cwd));
  t.false(existsSync(`${cwd}/stored`));
});

test('a program that hangs is ended with its children', async (t) => {
  const cwd = makeTree(t, {});
  const controller = new AbortController();
  const running = feed('sleep 600 & echo $! >pid; wait', { cwd, signal: controller.signal });
  const pid = await pidIn(cwd);
  controller.abort();
  t.like(await running, { stderr: 'sh was cancelled' });
  await untilEnded(pid);
});

test('a file behind a stream is made private', async (t) => {
  const path = `${makeTree(t, {})}/file`;
  const stream = createWriteStream('', { fd: openSync(path, 'w', 0o644) });
  await writePrivately(stream, Readable.from([BYTES]), new AbortController().signal);
  t.deepEqual([statSync(path).mode & 0o777, statSync(path).size], [0o600, BYTES.length]);
  stream.close();
});
