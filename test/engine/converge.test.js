import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { selectPhases } from '../../src/config/phases.ts';
import { converge } from '../helpers/engine.js';
import { fakeMachine } from '../helpers/fake-host.js';

const file = (path, more) => ({ kind: 'file', id: path, path, content: 'new', ...more });
const proof = (verify) => ({ scope: 'host', verify });
const targets = ({ changes }) => changes.map(({ target }) => target);

test('resources run side by side, and each only when those that it needs are verified', async (t) => {
  const machine = await fakeMachine(t);
  const events = [];
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const kinds = {
    waits: proof(async () => events.push(await released)),
    releases: proof(async () => release('released')),
    follows: proof(async () => events.push(machine.read('/etc/a'))),
  };
  const resources = [
    { kind: 'follows', id: 'last', needs: ['/etc/a', 'no such resource'] },
    file('/etc/a', { needs: ['first'] }),
    { kind: 'waits', id: 'first' },
    { kind: 'releases', id: 'beside' },
  ];
  await converge(machine.context(), resources, { kinds });
  t.deepEqual(events, ['released', 'new']);
});

test('resources that need each other are a bug, found before any change', async (t) => {
  const machine = await fakeMachine(t);
  const resources = [file('/a', { needs: ['/b'] }), file('/b', { needs: ['/a'] }), file('/c')];
  await t.throwsAsync(converge(machine.context(), resources), { message: /need each other/ });
  t.false('/c' in machine.tree());
});

test('modes filter, and a need passes through a resource that is left out', async (t) => {
  const machine = await fakeMachine(t);
  const kinds = { slow: { scope: 'file', verify: async () => (await delay(20), t.false('/a' in machine.tree())) } };
  const resources = [
    file('/a', { phase: 'certs/ca', needs: ['/b'] }),
    file('/b', { phase: 'etcd', needs: ['slow'] }),
    file('/whole-runs-only'),
    file('/on-request', { phase: 'certs/sa', onRequest: true }),
    { kind: 'slow', id: 'slow', phase: 'certs/sa' },
    { kind: 'sysctl', id: 'net.ipv4.ip_forward', phase: 'certs/ca', value: '1' },
  ];
  const run = async (mode) => targets(await converge(machine.context(), resources, { kinds, ...mode }));
  t.deepEqual(await run({ dryRun: true }), ['/a', '/b', '/whole-runs-only', 'net.ipv4.ip_forward']);
  t.deepEqual(await run({ filesOnly: true, phases: selectPhases('init', 'certs') }), ['/a', '/on-request']);
});

test('a step that outlives a failure is waited for, and changes nothing', async (t) => {
  const machine = await fakeMachine(t, { files: { '/etc/a': 'old' } });
  const before = machine.snapshot();
  const failure = new Error('the kubelet exited');
  let refusal;
  const kinds = {
    fails: proof(() => Promise.reject(failure)),
    late: proof(async (_, step) => {
      await once(step.signal, 'abort');
      await delay(50);
      refusal = await (async () => step.write({ action: 'write', target: '/etc/b', mode: 0o644 }))().catch((e) => e);
    }),
  };
  const resources = [file('/etc/a'), { kind: 'late', id: 'late' }, { kind: 'fails', id: 'fails', needs: ['/etc/a'] }];
  await t.throwsAsync(converge(machine.context(), resources, { kinds }), { is: failure });
  t.is(refusal, failure);
  t.deepEqual(machine.snapshot(), before);
});

test('the first generation and the last five are kept, each with the files as they were', async (t) => {
  const machine = await fakeMachine(t, { files: { '/etc/a': 'as found' } });
  for (let count = 1; count <= 8; count++) await converge(machine.context(), [file('/etc/a', { content: `${count}` })]);
  const kept = Object.entries(machine.tree()).filter(([path]) => path.includes('/generations/'));
  t.deepEqual(
    kept.map(([path, text]) => `${path.split('/').at(-1)} ${JSON.parse(text).files[0].content}`),
    ['1.json as found', '4.json 3', '5.json 4', '6.json 5', '7.json 6', '8.json 7'],
  );
});
