import test from 'ava';
import { runReconcile } from '../../../src/daemon/supervisor/child.ts';

const run = (script, signal = new AbortController().signal) => runReconcile(['sh', '-c', script], signal);

test('the result is what the child prints after its deadlines, whatever its exit code', async (t) => {
  const result = await run(`echo 'deadline 5'; echo '{"ok":false,"error":{"code":"CA_PIN_MISMATCH"}}'; exit 5`);
  t.like(result, { ok: false, error: { code: 'CA_PIN_MISMATCH' } });
});

test('a child that was killed, or cannot start, fails with the cause', async (t) => {
  t.regex((await run('kill -KILL $$')).error.message, /without a result: SIGKILL$/);
  t.regex((await run('exit 9')).error.message, /without a result: exit code 9$/);
  t.regex((await runReconcile(['/no/such'], new AbortController().signal)).error.message, /ENOENT/);
});

test('a stop interrupts the child, and waits for the result of its undo', async (t) => {
  const stop = new AbortController();
  process.once('SIGUSR2', () => stop.abort());
  const undo = String.raw`trap 'sleep 0.2; echo "{\"ok\":false,\"nodeName\":\"undone\"}"; exit 1' TERM`;
  const result = await run(`${undo}; kill -USR2 $PPID; while :; do sleep 0.1; done`, stop.signal);
  t.like(result, { ok: false, nodeName: 'undone' });
});

test('no child starts once the daemon is stopping', async (t) => {
  t.like(await run('exec sleep 600', AbortSignal.abort()), { ok: false, error: { code: 'INTERRUPTED' } });
});
