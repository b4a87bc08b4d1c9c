import test from 'ava';
import { diffFiles } from '../../src/plan/diff.ts';
import { transact } from '../../src/plan/transaction.ts';
import { fakeMachine } from '../helpers/fake-host.js';

test('a step that outlives a failure changes nothing, whether it has begun or not', async (t) => {
  const machine = await fakeMachine(t);
  const before = machine.snapshot();
  const { host, reporter } = machine.context();
  const [first, second] = await diffFiles(host.target, [
    { path: '/etc/first', content: '' },
    { path: '/etc/second', content: '' },
  ]);
  const failure = new Error('the kubelet exited');
  let straggler;
  let begun;

  const work = (transaction) => {
    straggler = transaction;
    begun = transaction.apply([first]);
    // The failure comes while the first change is being journalled.
    return new Promise((_, reject) => setImmediate(reject, failure));
  };
  await t.throwsAsync(transact(host, { reporter, signal: new AbortController().signal }, work), { is: failure });
  t.deepEqual(await begun, [first]);
  await t.throwsAsync(straggler.apply([second]), { is: failure });
  await t.throwsAsync(straggler.commit(), { is: failure });
  t.deepEqual(machine.snapshot(), before);
});
