import test from 'ava';
import { findErrorLine } from '../../src/kubelet/log.ts';
import { startCluster } from '../helpers/fake-cluster.js';
import { fakeMachine } from '../helpers/fake-host.js';

const RACE = [
  'E1229 06:00:00.000001     12 kubelet.go:1615] "Image garbage collection failed once"',
  'fatal error: concurrent map writes',
  'goroutine 240 [running]:',
  'internal/runtime/maps.fatal({0x3b1f, 0x0?})',
  '\truntime/panic.go:1046 +0x18',
  'k8s.io/kubernetes/pkg/kubelet/cm.(*manager).Add(...)',
  '\tk8s.io/kubernetes/pkg/kubelet/cm/manager.go:36',
  'goroutine 1 [select]:',
  'main.main()',
  'created by k8s.io/kubernetes/pkg/kubelet/pleg.(*GenericPLEG).Start in goroutine 190',
  '\tk8s.io/kubernetes/pkg/kubelet/pleg/generic.go:161 +0x15b',
];
const CAUSE = 'fatal error: concurrent map writes, in k8s.io/kubernetes/pkg/kubelet/cm.(*manager).Add';

test('a crash is named by its first line and the function that was running', (t) => {
  t.is(findErrorLine(RACE), CAUSE);
  const rethrown = [
    'panic: nil map [recovered]',
    '\tpanic: nil map',
    'goroutine 7 [running]:',
    'k8s.io/apimachinery/pkg/util/runtime.handleCrash({0x1, 0x2})',
    'panic({0x3?, 0x4?})',
    'k8s.io/kubernetes/pkg/kubelet.(*Kubelet).Run(0xc0)',
  ];
  t.is(findErrorLine(rethrown), 'panic: nil map [recovered], in k8s.io/kubernetes/pkg/kubelet.(*Kubelet).Run');
  const idle = ['SIGBUS: bus error', 'goroutine 0 [idle]:', 'runtime.futex(0x1)', ...RACE.slice(7)];
  t.is(findErrorLine(idle), 'SIGBUS: bus error');
});

/** A machine whose kubelet reports to the cluster, and then ends with the next of these logs. */
async function machineThatEnds(t, logs) {
  const machine = await fakeMachine(t, { cluster: await startCluster(t), nodeBecomesReady: false });
  const timer = setInterval(() => machine.kubelet.pid && logs.length > 0 && machine.endKubelet(logs.shift()), 20);
  t.teardown(() => clearInterval(timer));
  return machine;
}

test.serial('a kubelet that crashes once is started again, and the join succeeds with a warning', async (t) => {
  const machine = await machineThatEnds(t, [RACE]);
  const { warnings } = await machine.join();
  t.true(warnings.includes(`The kubelet crashed: ${CAUSE}. Starting it once more`));
  t.is(machine.kubelet.starts, 2);
  t.truthy(machine.kubeletProcess());
});

for (const [title, logs, message, starts] of [
  ['crashes twice', [RACE, RACE], `The kubelet crashed: ${CAUSE}`, 2],
  ['crashes, and then refuses a setting', [RACE, ['Error: too loud']], 'The kubelet exited: Error: too loud', 2],
  ['refuses a setting', [['Error: too loud']], 'The kubelet exited: Error: too loud', 1],
]) {
  test.serial(`a kubelet that ${title} fails the join, which is undone`, async (t) => {
    const machine = await machineThatEnds(t, logs);
    const before = machine.snapshot();
    await t.throwsAsync(machine.join(), { code: 'KUBELET_EXITED', message });
    t.is(machine.kubelet.starts, starts);
    t.deepEqual(machine.snapshot(), before);
  });
}
