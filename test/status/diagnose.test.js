import test from 'ava';
import { runCommand } from '../../src/engine/run.ts';
import { diagnose } from '../../src/health/diagnose.ts';
import { healthy } from '../../src/health/probe.ts';
import { sleep } from '../../src/support/waiting.ts';
import { fakeMachine } from '../helpers/fake-host.js';

test('a question that probes share outlives the probe that asked it first', async (t) => {
  const shared = (probing) => probing.keep('question', () => sleep(20, probing.signal).then(() => 'an answer'));
  const rows = [
    { name: 'drift', probe: async (probing) => (void shared(probing), []) },
    { name: 'endpoint', probe: async (probing) => [healthy(await shared(probing))] },
  ];
  const context = (await fakeMachine(t)).context();
  const { found } = await runCommand(context, Infinity, async (run) => ({
    found: await diagnose(run, {}, rows, 60_000),
  }));
  t.like(found, [{ name: 'endpoint', observed: 'an answer' }]);
});
