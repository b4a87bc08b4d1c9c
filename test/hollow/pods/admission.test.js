import test from 'ava';
import { container, needing, podBench, podOf } from '../../helpers/hollow-pods.js';

const port = (more) => ({ containers: [container('main', { ports: [{ hostPort: 80, ...more }] })] });
const affinity = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const label = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });
const init = (cpu, more) => container(`init-${cpu}`, { resources: { requests: { cpu } }, ...more });
const sidecar = (cpu) => init(cpu, { restartPolicy: 'Always' });

const NODE = {
  labels: { disk: 'ssd', cores: '8' },
  allocatable: { 'example.com/gpu': '2', 'example.com/none': '0' },
};

const ALONE = [
  ['another node', { nodeName: 'other' }, 'Failed NodeName'],
  ['a matching selector', { nodeSelector: { disk: 'ssd' } }, 'Running'],
  ['a selector for another OS', { nodeSelector: { 'kubernetes.io/os': 'windows' } }, 'Failed NodeAffinity'],
  ['another OS', { os: { name: 'windows' } }, 'Failed PodOSNotSupported'],
  ['one matching term of two', affinity(label('disk', 'In', 'hdd'), label('cores', 'Gt', '4')), 'Running'],
  ['NotIn of an absent label', affinity(label('constructor', 'NotIn', 'x')), 'Running'],
  ['Exists of an absent label', affinity(label('constructor', 'Exists')), 'Failed NodeAffinity'],
  ['DoesNotExist of a label', affinity(label('disk', 'DoesNotExist')), 'Failed NodeAffinity'],
  ['Lt of a word', affinity(label('disk', 'Lt', '4')), 'Failed NodeAffinity'],
  ['an empty term', affinity({}), 'Failed NodeAffinity'],
  [
    "a DaemonSet's term",
    affinity({ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['n'] }] }),
    'Running',
  ],
  ['all of the CPU', needing({ cpu: '4000m' }), 'Running'],
  ['more than that', needing({ cpu: '4001m' }), 'Failed OutOfcpu'],
  ['too much memory', needing({ memory: '4.5Gi' }), 'Failed OutOfmemory'],
  ['huge pages that the node lacks', needing({ 'hugepages-2Mi': '2Mi' }), 'Failed OutOfhugepages-2Mi'],
  ['an extended resource', needing({ 'example.com/gpu': '2' }), 'Running'],
  ['one of which there is none', needing({ 'example.com/none': '1' }), 'Failed OutOfexample.com/none'],
  ['one that the node does not list', needing({ 'example.com/other': '1' }), 'Running'],
  ['init containers that fit in turn', { ...needing({ cpu: '3' }), initContainers: [init('3'), init('4')] }, 'Running'],
  ['a sidecar, which adds up', { ...needing({ cpu: '3' }), initContainers: [sidecar('2')] }, 'Failed OutOfcpu'],
  ['an init container beside a sidecar', { initContainers: [sidecar('2'), init('3')] }, 'Failed OutOfcpu'],
  ['overhead', { ...needing({ cpu: '4' }), overhead: { cpu: '1m' } }, 'Failed OutOfcpu'],
  ['requests of the whole pod', { resources: { requests: { cpu: '5' } } }, 'Failed OutOfcpu'],
];

for (const [title, spec, outcome] of ALONE) {
  test(`a pod with ${title}: ${outcome}`, (t) => {
    const bench = podBench(NODE);
    bench.apply(podOf('p', spec));
    t.is(bench.outcome('p'), outcome);
  });
}

const PAIRS = [
  ['one host port', port(), port(), 'Failed NodePorts'],
  ['one port on any and on one address', port(), port({ hostIP: '10.0.0.1' }), 'Failed NodePorts'],
  ['one port on two addresses', port({ hostIP: '10.0.0.2' }), port({ hostIP: '10.0.0.1' }), 'Running'],
  ['one port of two protocols', port(), port({ protocol: 'UDP' }), 'Running'],
  ['most of the memory', needing({ memory: '3Gi' }), needing({ memory: '3Gi' }), 'Failed OutOfmemory'],
];

for (const [title, older, newer, outcome] of PAIRS) {
  test(`of two pods that want ${title}, the older runs and the newer ends ${outcome}`, (t) => {
    const bench = podBench();
    bench.apply(
      podOf('newer', newer, { creationTimestamp: '2030-01-01T00:00:01Z' }),
      podOf('older', older, { creationTimestamp: '2030-01-01T00:00:00Z' }),
    );
    t.deepEqual([bench.outcome('older'), bench.outcome('newer')], ['Running', outcome]);
  });
}

test('a pod that is stopping holds its place, and one that has ended or was rejected does not', (t) => {
  const bench = podBench({ allocatable: { pods: '1' } });
  const annotations = { 'nodeboot/run': 'stop=5s' };
  bench.apply({ ...podOf('done'), status: { phase: 'Succeeded' } }, podOf('first', {}, { annotations }));
  bench.apply(podOf('first', {}, { annotations, deletionTimestamp: 'now' }), podOf('second'));
  t.is(
    bench.status('second').message,
    "Pod was rejected: Node didn't have enough resource: pods, requested: 1, used: 1, capacity: 1",
  );
  bench.clock.pass(5);
  bench.apply(podOf('third'));
  t.is(bench.outcome('third'), 'Running');
  t.is(bench.status('done'), undefined);
});

test('only a NoExecute taint rejects, and only a pod from the API server', (t) => {
  const taints = [
    { key: 'a', value: '1', effect: 'NoExecute' },
    { key: 'b', effect: 'NoSchedule' },
  ];
  const bench = podBench({ spec: { taints } });
  bench.manager.apply([podOf('static')], 'file');
  bench.apply(podOf('plain'), podOf('tolerant', { tolerations: [{ key: 'a', value: '1' }] }));
  t.deepEqual(['static', 'plain', 'tolerant'].map(bench.outcome), ['Running', 'Failed TaintToleration', 'Running']);
});
