// Pods that end the same way on a real kubelet and on a hollow node: `command` tells one what the annotation tells the other.

const SERVE = 'trap "exit 0" TERM; sleep 9999 & wait';

const container = (name, script = SERVE, more = {}) => ({
  name,
  image: 'lab.invalid/busybox:1',
  command: ['sh', '-c', script],
  ...more,
});

const requesting = (requests, limits) => [container('main', SERVE, { resources: { requests, limits } })];
const listening = [container('main', SERVE, { ports: [{ containerPort: 80, hostPort: 8099 }] })];
const never = (...containers) => ({ restartPolicy: 'Never', containers });
const requiring = (expression) => ({
  nodeAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions: [expression] }] },
  },
});

/** `ends` is the pod's phase, and its reason if it has one. */
export const POD_CASES = {
  serves: { ends: 'Running', spec: { containers: [container('zeta'), container('alpha')] } },
  succeeds: { ends: 'Succeeded', run: 'for=1s', spec: never(container('main', 'sleep 1')) },
  fails: { ends: 'Failed', run: 'exit=3', spec: never(container('main', 'exit 3')) },
  'one-of-two-fails': {
    ends: 'Failed',
    run: 'exit=0',
    runOf: { bad: 'for=1s,exit=1' },
    spec: never(container('good', 'exit 0'), container('bad', 'sleep 1; exit 1')),
  },
  'succeeds-at-second-try': {
    ends: 'Succeeded',
    run: 'exit=1; exit=0',
    spec: {
      restartPolicy: 'OnFailure',
      volumes: [{ name: 'state', emptyDir: {} }],
      containers: [
        container('main', '[ -e /state/tried ] && exit 0; : >/state/tried; exit 1', {
          volumeMounts: [{ name: 'state', mountPath: '/state' }],
        }),
      ],
    },
  },
  'crash-loops': { ends: 'Running', run: 'exit=1', spec: { containers: [container('main', 'exit 1')] } },
  initializes: {
    ends: 'Running',
    spec: { initContainers: [container('second', 'exit 0'), container('after', 'exit 0')] },
  },
  'init-fails': {
    ends: 'Failed',
    runOf: { setup: 'exit=2' },
    spec: { ...never(container('main')), initContainers: [container('setup', 'exit 2'), container('next', 'exit 0')] },
  },
  'init-crash-loops': {
    ends: 'Pending',
    runOf: { setup: 'exit=2' },
    spec: { initContainers: [container('setup', 'exit 2')] },
  },
  'sidecar-ends-with-job': {
    ends: 'Succeeded',
    run: 'for=2s',
    spec: {
      ...never(container('main', 'sleep 2')),
      initContainers: [container('sidecar', SERVE, { restartPolicy: 'Always' })],
    },
  },
  'runs-too-long': { ends: 'Failed DeadlineExceeded', spec: { activeDeadlineSeconds: 30 } },
  'gate-closed': { ends: 'Running', spec: { readinessGates: [{ conditionType: 'example.com/gate' }] } },
  'port-first': { ends: 'Running', spec: { containers: listening } },
  'port-second': { ends: 'Failed NodePorts', spec: { containers: listening } },
  'wrong-selector': { ends: 'Failed NodeAffinity', spec: { nodeSelector: { disk: 'tape' } } },
  'wrong-affinity': {
    ends: 'Failed NodeAffinity',
    spec: { affinity: requiring({ key: 'kubernetes.io/os', operator: 'NotIn', values: ['linux'] }) },
  },
  'wrong-os': { ends: 'Failed PodOSNotSupported', spec: { os: { name: 'windows' } } },
  'wrong-os-label': { ends: 'Failed PodOSSelectorNodeLabelDoesNotMatch', labels: { 'kubernetes.io/os': 'windows' } },
  'too-much-cpu': { ends: 'Failed OutOfcpu', spec: { containers: requesting({ cpu: '9000' }) } },
  'too-much-memory': { ends: 'Failed OutOfmemory', spec: { containers: requesting({ memory: '900Ti' }) } },
  'too-many-widgets': {
    ends: 'Failed OutOfexample.com/widget',
    spec: { containers: requesting({}, { 'example.com/widget': '2' }) },
  },
  'unknown-resource': { ends: 'Running', spec: { containers: requesting({}, { 'example.com/unknown': '2' }) } },
  'deleted-politely': { ends: 'Succeeded', then: 'delete' },
  'deleted-by-force': {
    ends: 'Failed',
    then: 'delete',
    run: 'stop=forever',
    spec: { terminationGracePeriodSeconds: 2, containers: [container('main', 'trap "" TERM; sleep 9999')] },
  },
  'deleted-in-init': {
    ends: 'Failed',
    then: 'delete',
    runOf: { setup: 'for=forever' },
    spec: { initContainers: [container('setup'), container('next', 'exit 0')] },
  },
  'resize-fits': {
    ends: 'Running',
    then: 'resize',
    cpu: () => '20m',
    spec: { containers: requesting({ cpu: '10m' }) },
  },
  'resize-deferred': {
    ends: 'Running',
    then: 'resize',
    cpu: (allocatable) => allocatable,
    spec: { containers: requesting({ cpu: '10m' }) },
  },
  'resize-infeasible': {
    ends: 'Running',
    then: 'resize',
    cpu: () => '9000',
    spec: { containers: requesting({ cpu: '10m' }) },
  },
};

export function podOfCase(name, nodeName) {
  const { run, runOf = {}, labels, spec, then } = POD_CASES[name];
  const annotations = Object.fromEntries(Object.entries(runOf).map(([key, value]) => [`run.nodeboot/${key}`, value]));
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name: `${name}.${nodeName}`,
      labels,
      annotations: { ...annotations, ...(run && { 'nodeboot/run': run }) },
      // Keeps a deleted pod's last status readable.
      finalizers: then === 'delete' ? ['example.com/keep'] : [],
    },
    spec: { nodeName, automountServiceAccountToken: false, containers: [container('main')], ...spec },
  };
}
