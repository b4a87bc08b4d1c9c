// The backup that a control plane takes before a rollout gives it a new version.
import test from 'ava';
import { runCommand } from '../../src/engine/run.ts';
import { backUpBefore } from '../../src/rollout/node/change-node.ts';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';

const FOLDER = '/var/lib/nodeboot/backups';

function backUp(machine, kubernetesVersion, ignoredChecks = []) {
  const rollout = { change: { kubernetesVersion }, pace: { timeoutMs: 60_000, ignoredChecks } };
  return machine.run((context) =>
    runCommand(context, Infinity, async (run) => ({ file: await backUpBefore(run, rollout) })),
  );
}

test.serial('only a new version is backed up before, and the last three backups stay', async (t) => {
  const { cp1 } = await fakeCluster(t);
  t.like(await backUp(cp1, 'v1.34.3'), { file: undefined });
  const names = [];
  for (let round = 0; round < 4; round++) {
    names.push((await backUp(cp1, 'v1.34.4')).file.replace(`${FOLDER}/`, ''));
    await pass(2000);
  }
  t.deepEqual(await cp1.disk.list(FOLDER), names.slice(1));
  t.is((await cp1.disk.stat(FOLDER)).mode & 0o777, 0o700);
});

test.serial('a backup that is doubtful or fails stops the rollout unless its check is named', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const { cluster } = cp1.pods.running('etcd');
  cluster.alarms = ['memberID:1 alarm:CORRUPT '];
  const message = /^\[Backup\] No sound backup could be taken before the new version\. etcd has an alarm/;
  await t.throwsAsync(backUp(cp1, 'v1.34.4', ['all']), { message });
  t.like(await backUp(cp1, 'v1.34.4', ['Backup']), { file: undefined });

  Object.assign(cluster, { alarms: [], cutsSnapshots: true });
  await t.throwsAsync(backUp(cp1, 'v1.34.4'), { message: /^\[Backup\]/ });
  t.deepEqual(await cp1.disk.list(FOLDER), []);
});
