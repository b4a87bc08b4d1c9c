// Rollouts of restarts and of a new containerd, on fake machines.
import test from 'ava';
import { CriError } from '../../src/index.ts';
import { haCluster, outagesDuring } from '../helpers/fake-ha.js';
import * as fake from '../helpers/fake-rollout.js';
import { linkedVersions } from '../helpers/fake-stock.js';
import { assertRefused, resultOf, succeed } from '../helpers/fake-upgrade.js';

const { addPod, marksIn, podsIn, rolloutCluster, setBudget, statesOf } = fake;

test.serial('a component restarts on one control plane at a time, each time, and makes no revision', async (t) => {
  const { world, cp1, cp2, cp3, w1, api } = await haCluster(t, { workers: ['w1'] });
  const starts = world.machines.map(({ podStarts }) => podStarts.length);
  const { result, outages } = await outagesDuring(world, () => succeed(cp1, 'rollout restart etcd -y'));
  t.deepEqual(statesOf(result), ['cp1 done', 'cp2 done', 'cp3 done']);
  t.deepEqual(outages, ['cp1', 'cp2', 'cp3']);
  for (let round = 0; round < 2; round++) await succeed(cp2, 'rollout restart kube-scheduler -y');
  for (const [index, machine] of [cp1, cp2, cp3].entries())
    t.deepEqual(machine.podStarts.slice(starts[index]), ['etcd', 'kube-apiserver', 'kube-scheduler', 'kube-scheduler']);
  t.deepEqual([w1.kubelet.starts, marksIn(api)], [1, []]);
  t.is((await succeed(cp1, 'rollout history')).revisions.length, 1);
});

test.serial('a kubelet restarts without a drain, and the first that does not come back stops the rest', async (t) => {
  const { cp1, w1, w2, api } = await rolloutCluster(t, 'w1', 'w2');
  addPod(api, 'web', 'w1');
  await succeed(cp1, 'rollout restart kubelet -y');
  t.deepEqual([w1.kubelet.starts, w2.kubelet.starts, podsIn(api)], [2, 2, ['web']]);

  w1.kubeletError = () => 'Error: failed to run Kubelet: no space left on device';
  const result = await resultOf(cp1, 'rollout restart kubelet -y --timeout 40s');
  t.regex(result.error.message, /w1: .*no space left/);
  t.deepEqual([statesOf(result), w2.kubelet.starts], [['cp1 done', 'w1 failed', 'w2 waiting'], 2]);
});

test.serial('a task takes no other change, and names only what can restart', async (t) => {
  const { cp1 } = await rolloutCluster(t);
  await assertRefused(t, cp1, 'rollout 1.34.3 --containerd-version 2.3.4 -y', /takes no other change/);
  t.is((await assertRefused(t, cp1, 'rollout restart sshd -y', /kube-apiserver.*containerd/)).exitCode, 2);
  await assertRefused(t, cp1, 'rollout --containerd-version 2.3.4/../x -y', /version/);
});

test.serial('a node that a task does not reach is in the exit code, and does not do it later', async (t) => {
  const { cp1, w1, w2 } = await rolloutCluster(t, 'w1', 'w2');
  w1.stopDaemon();
  const result = await resultOf(cp1, 'rollout restart kubelet -y');
  t.like(result, { exitCode: 4, error: { code: 'NODES_LEFT_OUT' } });
  t.deepEqual(statesOf(result), ['cp1 done', 'w1 behind', 'w2 done']);
  await fake.startDaemon(t, w1);
  await succeed(cp1, 'daemon catch-up');
  t.deepEqual([w1.kubelet.starts, w2.kubelet.starts], [1, 2]);
});

const withOlderContainerd = (t, ...names) =>
  fake.clusterInstalledWith(t, '--install --containerd-version 2.1.9', names);

test.serial('containerd is replaced on drained nodes within a budget, and an upgrade leaves it', async (t) => {
  const { world, cp1, w1, api } = await withOlderContainerd(t, 'w1');
  const versions = () => world.machines.map((machine) => linkedVersions(machine)[2]);
  const [before, others] = [versions(), linkedVersions(w1).toSpliced(2, 1)];
  addPod(api, 'web', 'w1');
  setBudget(api, 0);
  const line = 'rollout --containerd-version 2.3.4 -y --timeout 90s';
  t.regex((await resultOf(cp1, line)).error.message, /budget/);
  t.deepEqual([versions()[1], podsIn(api)], [before[1], ['web']]);

  setBudget(api, 1);
  await succeed(cp1, line);
  t.deepEqual([versions(), podsIn(api), marksIn(api)], [['2.3.4', '2.3.4'], [], []]);
  t.regex(w1.containerd.version, /2\.3\.4/);
  t.deepEqual(linkedVersions(w1).toSpliced(2, 1), others);
  t.false((await succeed(cp1, line)).changed);
  t.regex((await resultOf(cp1, 'rollout undo -y')).error.message, /containerd/);

  await succeed(cp1, 'rollout 1.34.3 -y');
  t.deepEqual(versions(), ['2.3.4', '2.3.4']);
  for (const machine of world.machines) t.deepEqual((await succeed(machine, 'status')).problems, []);
});

test.serial('a containerd that answers and starts no pod is put back, and no other node gets it', async (t) => {
  const { world, cp1, w1, w2 } = await withOlderContainerd(t, 'w1', 'w2');
  const [, , before] = linkedVersions(w1);
  const { startJob } = w1.pods.cri;
  w1.runtimeConfig = { sandboxImage: 'pause:3' };
  w1.pods.cri.startJob = (job) =>
    w1.containerd.version.includes('2.3.4')
      ? Promise.reject(new CriError('failed', 'runc: unknown option'))
      : startJob(job);
  const result = await resultOf(cp1, 'rollout --containerd-version 2.3.4 -y');
  t.like(result, { exitCode: 6, rollout: { failure: { nodeName: 'w1' } } });
  t.regex(result.error.message, /A pod did not start: .*runc: unknown option/);
  await world.settle();
  t.deepEqual([linkedVersions(w1)[2], linkedVersions(w2)[2]], [before, before]);
  t.true(w1.containerd.version.includes(before));
});

test.serial("a containerd from the host's packages is left to them", async (t) => {
  const { cp1 } = await rolloutCluster(t, 'w1');
  const result = await resultOf(cp1, 'rollout --containerd-version 2.3.4 -y');
  t.not(result.exitCode, 0);
  t.regex(JSON.stringify(result), /not nodeboot's to replace/);
});
