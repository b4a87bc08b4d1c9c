import test from 'ava';
import { createExec } from '../../src/host/exec.ts';

const exec = createExec({ PATH: '/usr/bin:/bin', NODEBOOT_TOKEN: 'secret', KEPT: 'yes' });
const sh = (script, options) => exec.run('sh', ['-c', script], options);

test('it gives the exit code and both outputs, without their last line break', async (t) => {
  t.deepEqual(await sh('printf "ü\\n\\n"; echo bad >&2; exit 3'), {
    exitCode: 3,
    stdout: 'ü\n',
    stderr: 'bad',
    timedOut: false,
  });
});

test('a program gets its input, the root folder, and the environment without the token', async (t) => {
  const { stdout } = await sh('cat; echo " $PWD $KEPT $ADDED $LC_ALL $NODEBOOT_TOKEN."', {
    input: 'in',
    env: { ADDED: 'more' },
  });
  t.is(stdout, 'in / yes more C .');
  t.like(await sh('cat'), { exitCode: 0, stdout: '' });
  t.like(await sh('true', { input: 'x'.repeat(1_000_000) }), { exitCode: 0 });
});

test('a program that cannot start is a result too', async (t) => {
  const stderr = '/no/such cannot be started: ENOENT';
  t.like(await exec.run('/no/such', []), { exitCode: undefined, startError: 'ENOENT', stderr });
  t.like(await exec.run('/etc/passwd', []), { exitCode: undefined, startError: 'EACCES' });
  t.like(await exec.run('sh', ['a\0b']), { exitCode: undefined, startError: 'ERR_INVALID_ARG_VALUE' });
});

test('the time limit ends a program, though its child holds the pipes', async (t) => {
  const result = await sh('(while echo; do sleep 0.1; done) & wait', { timeoutMs: 50 });
  t.like(result, { exitCode: undefined, timedOut: true, stderr: 'sh did not end within 50 ms' });
});

test('a signal ends a program, even one that has aborted before', async (t) => {
  for (const signal of [AbortSignal.timeout(20), AbortSignal.abort()]) {
    const result = await exec.run('sleep', ['600'], { signal, timeoutMs: 0 });
    t.like(result, { exitCode: undefined, timedOut: false, stderr: 'sleep was cancelled' });
  }
  t.like(await sh('kill -TERM $$'), { exitCode: undefined, stderr: 'sh was ended by SIGTERM' });
});

test('a program that never stops printing is ended', async (t) => {
  t.like(await exec.run('yes', [], { timeoutMs: 0 }), { exitCode: undefined, stderr: 'yes printed too much' });
});

test('a program that ignores its closed pipe is ended all the same', async (t) => {
  const result = await sh('trap "" PIPE; yes 2>/dev/null; exec sleep 600', { timeoutMs: 0 });
  t.like(result, { exitCode: undefined, timedOut: false, stderr: 'sh printed too much' });
});

test('the time limit holds for pipes that outlive the program', async (t) => {
  const result = await sh('(while echo; do sleep 0.1; done) &', { timeoutMs: 200 });
  t.like(result, { exitCode: undefined, timedOut: true });
});

test('a running program leaves the handling of signals to nodeboot', async (t) => {
  const before = process.listenerCount('SIGHUP');
  const running = sh('sleep 1');
  await sh('true');
  t.is(process.listenerCount('SIGHUP'), before);
  await running;
});
