import { setImmediate as settle } from 'node:timers/promises';
import test from 'ava';
import { startChild } from '../../../src/daemon/supervisor/child.ts';
import { keepRunning } from '../../../src/daemon/supervisor/keep-running.ts';

function setUp() {
  const stop = new AbortController();
  const started = [];
  const task = (settings, signal) => new Promise((end) => started.push({ ...settings, signal, end }));
  const running = () => started.filter(({ signal }) => !signal.aborted).map(({ port }) => port);
  return { stop, started, running, keep: keepRunning('No test', task, stop.signal) };
}

test('a task runs once for the same settings, and is replaced or stopped when they change', (t) => {
  const { keep, started, running } = setUp();
  for (const settings of [undefined, { port: 1 }, { port: 1 }, { port: 2 }]) keep(settings);
  t.deepEqual([started.length, running()], [2, [2]]);
  keep(undefined);
  t.deepEqual(running(), []);
  keep({ port: 2 });
  t.deepEqual(running(), [2]);
});

test('a task that has ended starts again, but not once the daemon is stopping', async (t) => {
  const { keep, started, running, stop } = setUp();
  keep({ port: 1 });
  started[0].end();
  await settle();
  keep({ port: 1 });
  t.deepEqual([started.length, running()], [2, [1]]);
  stop.abort();
  keep({ port: 1 });
  t.deepEqual(running(), []);
});

test("a child gets none of systemd's variables, and SIGTERM when it is stopped", async (t) => {
  process.env.NOTIFY_SOCKET = '/no/such';
  const stop = new AbortController();
  const child = startChild(['sh', '-c', 'echo "[$NOTIFY_SOCKET]"; exec sleep 600'], stop.signal, 'pipe');
  child.stdout.once('data', () => stop.abort());
  t.like(await child, { stdout: '[]', signal: 'SIGTERM' });
});
