import test from 'ava';
import { needing, podBench, podOf } from '../../helpers/hollow-pods.js';

const START = { cpu: '1', memory: '1Gi' };

/** Three pods that take three quarters of the node. */
function crowded(more) {
  const bench = podBench();
  bench.apply(podOf('a', needing(START)), podOf('b', needing(START)), podOf('p', needing(START, more)));
  return bench;
}

const resizing = (bench) =>
  bench.status('p').conditions.flatMap(({ type, reason }) => (type.startsWith('PodResize') ? (reason ?? type) : []));
const main = (bench) => bench.status('p').containerStatuses[0];

for (const [cpu, memory, state] of [
  ['500m', '500Mi', 'PodResizeInProgress'],
  ['1500m', '500Mi', 'PodResizeInProgress'],
  ['500m', '1500Mi', 'PodResizeInProgress'],
  ['2500m', '2500Mi', 'Deferred'],
  ['500m', '2500Mi', 'Deferred'],
  ['1', '4500Mi', 'Infeasible'],
  ['5', '1Gi', 'Infeasible'],
]) {
  test(`a resize to ${cpu} and ${memory} is ${state}`, (t) => {
    const bench = crowded();
    bench.apply(podOf('p', needing({ cpu, memory })));
    const granted = state === 'PodResizeInProgress';
    const allocatedResources = granted ? { cpu, memory } : START;
    t.deepEqual(resizing(bench), [state]);
    t.like(main(bench), { allocatedResources, resources: { requests: START } });
    bench.clock.pass(1);
    t.deepEqual(resizing(bench), granted ? [] : [state]);
    t.like(main(bench), { restartCount: 0, resources: { requests: allocatedResources } });
  });
}

test('a deferred resize goes ahead when another pod ends', (t) => {
  const bench = crowded();
  bench.apply(podOf('p', needing({ ...START, cpu: '3' })));
  bench.manager.remove('a');
  bench.clock.pass(2);
  t.deepEqual([resizing(bench), main(bench).resources.requests.cpu], [[], '3']);
});

test('a resize policy of RestartContainer restarts it', (t) => {
  const policy = { resizePolicy: [{ resourceName: 'memory', restartPolicy: 'RestartContainer' }] };
  const bench = crowded(policy);
  bench.apply(podOf('p', needing({ ...START, memory: '2Gi' }, policy)));
  t.like(main(bench), { restartCount: 1, ready: true, resources: { requests: { memory: '2Gi' } } });
});

test('a later process admits a pod by what it was granted, not by what it has asked for since', (t) => {
  const before = crowded();
  const after = podBench();
  after.apply({ ...podOf('p', needing({ ...START, cpu: '9' })), status: before.status('p') });
  t.deepEqual(
    [after.outcome('p'), resizing(after), main(after).allocatedResources],
    ['Running', ['Infeasible'], START],
  );
});
