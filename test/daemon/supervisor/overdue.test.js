import test from 'ava';
import { runReconcile } from '../../../src/daemon/supervisor/child.ts';

const [MINUTE, HOUR] = [60_000, 3_600_000];

/** Runs a reconcile of shell code. Once it has said its deadline, each timer fires at once, and moves the clock on. */
async function supervise(t, script, deadlineMs) {
  const [real, timers] = [{ setTimeout, now: performance.now }, []];
  let now = 0;
  let heard;
  const announced = new Promise((resolve) => (heard = resolve));
  globalThis.setTimeout = (fire, ms) => void timers.push(() => ((now += ms), fire()));
  performance.now = () => (heard(), now);
  t.teardown(() => ([globalThis.setTimeout, performance.now] = [real.setTimeout, real.now]));
  const text = `${script}; echo "deadline ${deadlineMs}"; while :; do sleep 0.1; done`;
  const result = runReconcile(['sh', '-c', text], new AbortController().signal);
  await announced;
  return { result, next: () => (timers.shift()(), now) };
}

test.serial('a reconcile has until an hour after its deadline, and can then undo its work', async (t) => {
  const undo = String.raw`trap 'echo "{\"ok\":false,\"error\":{\"code\":\"INTERRUPTED\"}}"; exit' TERM`;
  const { result, next } = await supervise(t, undo, 2 * HOUR);
  t.deepEqual([next(), next(), next()], [HOUR, 2 * HOUR, 3 * HOUR]);
  t.like(await result, { error: { code: 'INTERRUPTED' } });
});

test.serial('a reconcile that does not end on SIGTERM is killed, and the error says why', async (t) => {
  const { result, next } = await supervise(t, "trap '' TERM", 0);
  t.deepEqual([next(), next()], [HOUR, HOUR + 10 * MINUTE]);
  t.regex((await result).error.message, /an hour past its deadline/);
});
