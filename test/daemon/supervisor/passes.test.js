import test from 'ava';
import { createPasses } from '../../../src/daemon/supervisor/passes.ts';

const PASS = '{"ok":true,"nodeName":"pass"}';

/** `standBy` is the shell code of the process that stands by. */
function setUp(standBy) {
  const stop = new AbortController();
  const script = `if [ "$0" = pass ]; then echo '${PASS}'; else ${standBy}; fi`;
  return { stop, passes: createPasses(['sh', '-c', script], false, process.env, stop.signal) };
}

test('a pass dismisses the process that stands by, and then runs', async (t) => {
  const { passes } = setUp(`cat; echo '{"ok":true,"changed":true}'`);
  passes.standBy();
  t.like(await passes.run(), { ok: true, nodeName: 'pass' });
});

test('the failure of its join is that of the pass, once', async (t) => {
  const { passes } = setUp(`cat; echo '{"ok":false,"error":{"code":"CA_PIN_MISMATCH"}}'`);
  passes.standBy();
  t.like(await passes.run(), { ok: false, error: { code: 'CA_PIN_MISMATCH' } });
  t.like(await passes.run(), { ok: true, nodeName: 'pass' });
});

test('one that was killed fails no pass', async (t) => {
  const { passes } = setUp('kill -KILL $$');
  passes.standBy();
  t.like(await passes.run(), { ok: true, nodeName: 'pass' });
});

test('a stop interrupts it, and no pass follows', async (t) => {
  const { passes, stop } = setUp('exec sleep 600');
  passes.standBy();
  const running = passes.run();
  stop.abort();
  t.like(await running, { ok: false, error: { code: 'INTERRUPTED' } });
});
