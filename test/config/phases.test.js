import test from 'ava';
import { PHASES, selectPhases } from '../../src/config/phases.ts';

const running = (command, only, skipped) =>
  PHASES[command].filter((phase) => selectPhases(command, only, skipped).runs(phase));

test('a name picks a phase or a whole group', (t) => {
  t.deepEqual(running('init', 'addon/all'), ['addon/coredns', 'addon/kube-proxy']);
  t.deepEqual(running('init', 'addon', ['addon/coredns']), ['addon/kube-proxy']);
  t.deepEqual(running('init', 'certs/apiserver'), ['certs/apiserver']);
  t.deepEqual(running('join', 'etcd-join'), ['control-plane-join/etcd']);
});

test('an unknown phase is refused with those near it', (t) => {
  const { hint } = t.throws(() => selectPhases('init', undefined, ['addon/dns']), { code: 'USAGE' });
  t.is(hint, 'It has: addon/coredns, addon/kube-proxy.');
});
