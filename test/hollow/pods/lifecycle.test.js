import test from 'ava';
import fc from 'fast-check';
import { container, podBench, podOf, running } from '../../helpers/hollow-pods.js';

const deleted = (pod, seconds = 30) => ({
  ...pod,
  metadata: { ...pod.metadata, deletionTimestamp: 'soon', deletionGracePeriodSeconds: seconds },
});
const restartsOf = (bench) => bench.status('p').containerStatuses[0].restartCount;

test('a pod is created, and then runs with its statuses sorted by name', (t) => {
  const bench = podBench({ spec: { podCIDRs: ['10.1.2.0/24', 'fd00::/64'] } });
  bench.manager.apply([podOf('p', { containers: ['b', 'c', 'a'].map((name) => container(name)) })], 'api');
  t.is(bench.outcome('p'), 'Pending');
  t.is(bench.states('p')[0], 'ContainerCreating');
  bench.clock.pass(1);
  t.like(bench.status('p'), {
    phase: 'Running',
    hostIP: '192.0.2.1',
    podIPs: [{ ip: '10.1.2.2' }, { ip: 'fd00::2' }],
    containerStatuses: [{ name: 'a', ready: true }, { name: 'b' }, { name: 'c' }],
  });
  t.true(bench.status('p').conditions.every(({ status }) => status === 'True'));
});

for (const [restartPolicy, code, phase, state] of [
  ['Never', 0, 'Succeeded', 'Completed 0'],
  ['Never', 1, 'Failed', 'Error 1'],
  ['OnFailure', 0, 'Succeeded', 'Completed 0'],
  ['OnFailure', 1, 'Running', 'CrashLoopBackOff'],
  ['Always', 0, 'Running', 'CrashLoopBackOff'],
  ['Always', 1, 'Running', 'CrashLoopBackOff'],
]) {
  test(`exit ${code} under ${restartPolicy} gives ${phase} and ${state}`, (t) => {
    const bench = podBench();
    bench.apply(podOf('p', { restartPolicy }, running(`for=1s,exit=${code}`)));
    bench.clock.pass(5);
    t.deepEqual([bench.outcome('p'), ...bench.states('p')], [phase, state]);
    const { lastState } = bench.status('p').containerStatuses[0];
    t.is(lastState?.terminated.exitCode, phase === 'Running' ? code : undefined);
  });
}

for (const [restartPolicy, code, phase, states] of [
  ['Always', 0, 'Running', ['Completed 0', 'Completed 0', 'running']],
  ['Always', 1, 'Pending', ['CrashLoopBackOff', 'PodInitializing', 'PodInitializing']],
  ['OnFailure', 1, 'Pending', ['CrashLoopBackOff', 'PodInitializing', 'PodInitializing']],
  ['Never', 1, 'Failed', ['Error 1', 'PodInitializing', 'PodInitializing']],
]) {
  test(`an init container's exit ${code} under ${restartPolicy} gives ${phase}`, (t) => {
    const bench = podBench();
    const spec = { restartPolicy, initContainers: [container('z'), container('a')] };
    bench.apply(podOf('p', spec, { annotations: { 'run.nodeboot/z': `for=2s exit=${code}` } }));
    t.deepEqual(bench.states('p'), ['running', 'PodInitializing', 'PodInitializing']);
    bench.clock.pass(5);
    t.deepEqual([bench.outcome('p'), bench.states('p')], [phase, states]);
    t.is(bench.condition('p', 'Initialized').status, code ? 'False' : 'True');
  });
}

test('a crash loop restarts at once, then after 10 s, doubling up to 5 minutes', (t) => {
  const bench = podBench();
  bench.apply(podOf('p', {}, running('exit=137,reason=OOMKilled')));
  for (const [turn, pause] of [10, 20, 40, 80, 160, 300, 300].entries()) {
    bench.clock.pass(pause - 1);
    t.is(restartsOf(bench), turn + 1);
    bench.clock.pass(1);
  }
  const [{ state, lastState }] = bench.status('p').containerStatuses;
  t.regex(state.waiting.message, /^back-off 5m0s restarting failed container=main /);
  t.is(lastState.terminated.reason, 'OOMKilled');
});

test('ten minutes of running forget the back-off', (t) => {
  const bench = podBench();
  bench.apply(podOf('p', {}, running('exit=1; for=11m,exit=1; for=forever')));
  bench.clock.pass(11 * 60);
  t.deepEqual([restartsOf(bench), ...bench.states('p')], [2, 'running']);
});

for (const script of ['for=soon', 'exit=256', 'exit', 'speed=3', 'exit=0; for=']) {
  test(`the annotation "${script}" keeps the container from starting until it is fixed`, (t) => {
    const bench = podBench();
    bench.apply(podOf('p', {}, running(script)));
    const { waiting } = bench.status('p').containerStatuses[0].state;
    t.is(waiting.reason, 'CreateContainerConfigError');
    t.regex(waiting.message, /^The annotation nodeboot\/run holds ".+"; expected for=/);
    bench.apply(podOf('p'));
    t.deepEqual(bench.states('p'), ['running']);
  });
}

test('a pod fails at its active deadline, once its containers have stopped', (t) => {
  const bench = podBench();
  bench.apply(podOf('p', { activeDeadlineSeconds: 30 }, running('stop=3s')));
  bench.clock.pass(32);
  t.is(bench.outcome('p'), 'Running');
  bench.clock.pass(1);
  t.is(bench.outcome('p'), 'Failed DeadlineExceeded');
});

for (const [script, seconds, state] of [
  ['stop=5s', 5, 'Completed 0'],
  ['stop=forever', 30, 'Error 137'],
  ['for=1h,stop=5s', 5, 'Error 143'],
]) {
  test(`a deleted pod with ${script} ends after ${seconds} s with ${state}`, (t) => {
    const bench = podBench();
    const pod = podOf('p', {}, running(script));
    bench.apply(pod);
    bench.apply(deleted(pod));
    bench.clock.pass(seconds - 1);
    t.deepEqual(bench.states('p'), ['running']);
    bench.clock.pass(1);
    t.deepEqual(bench.states('p'), [state]);
  });
}

test('a second deletion shortens the grace period, and a pod that is gone leaves nothing behind', (t) => {
  const bench = podBench();
  const pod = podOf('p', { activeDeadlineSeconds: 9999 }, running('stop=forever'));
  bench.apply(pod);
  bench.apply(deleted(pod, 600));
  bench.apply(deleted(pod, 5));
  bench.manager.remove('p');
  t.is(bench.manager.workers.size, 1);
  bench.clock.pass(5);
  t.deepEqual([bench.manager.workers.size, bench.clock.pending()], [0, 0]);
});

test('a sidecar starts first, restarts under Never, and stops last', (t) => {
  const bench = podBench();
  const spec = { restartPolicy: 'Never', initContainers: [container('side', { restartPolicy: 'Always' })] };
  bench.apply(podOf('p', spec, running('for=10s', { 'run.nodeboot/side': 'for=1s,exit=1; stop=2s' })));
  bench.clock.pass(11);
  t.deepEqual([bench.outcome('p'), ...bench.states('p')], ['Running', 'running', 'Completed 0']);
  bench.clock.pass(1);
  t.like(bench.status('p'), { phase: 'Succeeded', initContainerStatuses: [{ restartCount: 1 }] });
});

test('only pods on the host network start while the network is not ready', (t) => {
  const bench = Object.assign(podBench(), { networkReady: false });
  bench.apply(podOf('p'), podOf('host', { hostNetwork: true }), podOf('gone'));
  bench.apply(deleted(podOf('gone')));
  t.deepEqual(['p', 'host', 'gone'].map(bench.states).flat(), [
    'ContainerCreating',
    'running',
    'ContainerStatusUnknown 137',
  ]);
  t.is(bench.status('host').podIP, '192.0.2.1');
  bench.networkReady = true;
  bench.manager.resync();
  bench.clock.pass(1);
  t.is(bench.outcome('p'), 'Running');
});

test('a pod waits for an address when the pod CIDR is used up', (t) => {
  const bench = podBench({ spec: { podCIDRs: ['10.0.0.0/30'] } });
  bench.apply(podOf('first'), podOf('p'));
  t.is(bench.outcome('p'), 'Pending');
  bench.manager.remove('first');
  bench.clock.pass(11);
  t.like(bench.status('p'), { phase: 'Running', podIP: '10.0.0.2' });
});

test('a new image restarts the container, even under Never', (t) => {
  const bench = podBench();
  bench.apply(podOf('p', { restartPolicy: 'Never' }));
  bench.apply(podOf('p', { restartPolicy: 'Never', containers: [container('main', { image: 'app:2' })] }));
  t.like(bench.status('p'), { phase: 'Running', containerStatuses: [{ image: 'app:2', restartCount: 1 }] });
});

test('a pod is Ready only when its readiness gate is', (t) => {
  const bench = podBench();
  const pod = podOf('p', { readinessGates: [{ conditionType: 'lb' }] });
  bench.apply(pod);
  t.like(bench.condition('p', 'Ready'), { status: 'False', reason: 'ReadinessGatesNotReady' });
  bench.apply({ ...pod, status: { conditions: [{ type: 'lb', status: 'True' }] } });
  t.is(bench.condition('p', 'Ready').status, 'True');
});

test('a later process takes up a running pod where it was', (t) => {
  const before = podBench();
  const pod = podOf('p', { restartPolicy: 'OnFailure', initContainers: [container('i')] }, running('exit=1; for=1m'));
  before.apply(pod);
  before.clock.pass(30);
  const status = before.status('p');
  before.manager.close();
  const after = podBench({ clock: before.clock });
  after.apply({ ...pod, status });
  t.deepEqual(after.status('p'), status);
  after.clock.pass(30);
  t.is(after.outcome('p'), 'Succeeded');
});

test('whatever its containers do, a terminal phase is final and a deleted pod ends within its grace period', (t) => {
  const script = fc.constantFrom('', 'exit=0', 'exit=1', 'for=7s', 'for=3s,exit=2; stop=4s', 'stop=forever', 'bad');
  const policy = fc.constantFrom('Always', 'OnFailure', 'Never');
  const property = fc.property(
    fc.tuple(script, script, script, script),
    policy,
    fc.nat(40),
    (scripts, restartPolicy, wait) => {
      const annotations = Object.fromEntries(scripts.map((text, index) => [`run.nodeboot/c${index}`, text]));
      const initContainers = [container('c0', { restartPolicy: 'Always' }), container('c1')];
      const pod = podOf(
        'p',
        { restartPolicy, initContainers, containers: [container('c2'), container('c3')] },
        { annotations },
      );
      const bench = podBench();
      bench.apply(pod);
      bench.clock.pass(wait);
      const before = bench.outcome('p');
      bench.apply(deleted(pod, 10));
      bench.clock.pass(10);
      t.regex(bench.outcome('p'), ['Succeeded', 'Failed'].includes(before) ? new RegExp(before) : /Succeeded|Failed/);
      t.false(bench.states('p').includes('running'));
      t.is(bench.clock.pending(), 0);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});
