// A rollout's exit code and status say what was not done, on fake machines.
import test from 'ava';
import { argList } from '../helpers/config-text.js';
import { addPod, kubeletConfigOf, podsIn, rolloutCluster, rolloutOf, statesOf } from '../helpers/fake-rollout.js';
import { assertRefused, resultOf, succeed } from '../helpers/fake-upgrade.js';

const CHECKPOINT = '/var/lib/kubelet/cpu_manager_state';

test.serial('a control plane that is left behind is in the exit code, and a worker in a warning', async (t) => {
  const { cp1, cp2, w1 } = await rolloutCluster(t, 'cp2', 'w1');
  w1.stopDaemon();
  const ofWorker = await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }));
  t.regex(ofWorker.warningDetails.find(({ code }) => code === 'NODES_LEFT_OUT').message, /w1/);
  cp2.stopDaemon();
  const result = await resultOf(cp1, rolloutOf(cp1, { Cluster: { scheduler: { extraArgs: argList({ v: '2' }) } } }));
  t.like(result, { exitCode: 4, error: { code: 'NODES_LEFT_OUT' } });
  t.regex(result.error.message, /cp2/);
});

test.serial('a file that holds nothing for a rollout is refused', async (t) => {
  const { cp1 } = await rolloutCluster(t);
  for (const documents of [{ Join: { nodeRegistration: { name: 'a' } } }, { Kubelet: {} }])
    t.is((await assertRefused(t, cp1, rolloutOf(cp1, documents), /nothing/)).exitCode, 2);
});

test.serial(
  "a new CPU policy sets the kubelet's checkpoint aside on the drained node, and an undo returns it",
  async (t) => {
    const { cp1, w1, api } = await rolloutCluster(t, 'w1');
    const policyOf = (machine) => kubeletConfigOf(machine).cpuManagerPolicy ?? 'none';
    const storedBy = (machine) => machine.tree()[CHECKPOINT];
    const [before, line] = [
      storedBy(w1),
      rolloutOf(cp1, { Kubelet: { cpuManagerPolicy: 'static', reservedSystemCPUs: '0' } }),
    ];
    for (const machine of [cp1, w1])
      machine.kubeletError = () =>
        storedBy(machine)?.includes(policyOf(machine)) === false && 'could not restore state from checkpoint';
    const { kubeletError } = w1;
    w1.kubeletError = () => kubeletError() || (policyOf(w1) === 'static' && 'Error: too few processors');
    addPod(api, 'web', 'w1');
    const result = await resultOf(cp1, line);
    t.regex(result.error.message, /w1: .*too few processors/);
    t.deepEqual([statesOf(result), podsIn(api)], [['cp1 done', 'w1 failed'], []]);
    t.deepEqual([storedBy(w1), policyOf(w1), !!w1.kubelet.pid], [before, 'none', true]);
  },
);

test.serial('the status of a rollout says when its nodes were rolled back', async (t) => {
  const { cp1, w1 } = await rolloutCluster(t, 'w1');
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }));
  await succeed(w1, 'rollback -y');
  await w1.reconcile();
  const status = await resultOf(cp1, 'rollout status');
  t.deepEqual([status.rollout.phase, statesOf(status)], ['rolled-back', ['cp1 done', 'w1 rolled-back']]);
});

test.serial('under -o json each line of stderr is JSON, and a warning has its code', async (t) => {
  const { cp1, w1 } = await rolloutCluster(t, 'w1');
  w1.stopDaemon();
  const { stderr } = await cp1.cli(`nodeboot ${rolloutOf(cp1, { Kubelet: { maxPods: 150 } })} -o json`);
  const lines = stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  t.true(lines.some(({ node, state }) => node === 'cp1' && state === 'done'));
  t.true(lines.some(({ code }) => code === 'NODES_LEFT_OUT'));
});
