import test from 'ava';
import { disruptionOf } from '../../src/rollout/disruption.ts';

const between = (from, to, version = 'v1.33.9') =>
  disruptionOf({ version: 'v1.33.4', config: from }, { version, config: to }, { cpu: '4', memory: '8Gi' });

test('a patch release, more room, and a default that is spelt out disturb no pod', (t) => {
  t.deepEqual(between({}, { maxPods: 200, cpuManagerPolicy: 'none', podPidsLimit: 100 }), {});
  t.deepEqual(between({ kubeReserved: { cpu: '1' } }, {}), {});
});

test('a minor version and a field that places containers call for a drain', (t) => {
  t.deepEqual(between({}, {}, 'v1.34.0'), { drain: 'its kubelet goes to 1.34' });
  t.deepEqual(between({ topologyManagerPolicy: 'restricted' }, {}), { drain: 'topologyManagerPolicy changes' });
});

test('where there is less room, it says what is left', (t) => {
  t.deepEqual(between({}, { maxPods: 50, podsPerCore: 10 }), { room: { pods: 40 } });
  const less = {
    kubeReserved: { cpu: '500m' },
    systemReserved: { cpu: '1' },
    evictionHard: { 'memory.available': '25%' },
  };
  t.deepEqual(between({}, less), { room: { cpu: 2500, memory: 6 * 2 ** 30 } });
});
