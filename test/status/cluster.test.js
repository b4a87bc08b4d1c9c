// `status --cluster`, and what the daemons publish for it, on fake machines.
import test from 'ava';
import { outputOf } from '../helpers/commands.js';
import { pass } from '../helpers/fake-clock.js';
import { editNode, nodeIn, rolloutCluster, rolloutOf } from '../helpers/fake-rollout.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const healthOf = ({ nodes }) => nodes.map(({ name, health }) => `${name} ${health}`);
const conditionOf = (api, name) => nodeIn(api, name).status.conditions.find(({ type }) => type === 'NodebootHealthy');

test.serial(
  'each node has a line, then come etcd and the last backup, and a healthy node writes nothing',
  async (t) => {
    const { cp1, w1, api } = await rolloutCluster(t, 'w1');
    await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }));
    await succeed(cp1, 'backup /srv/backup.tar.gz');
    w1.write({ '/run/reboot-required': '' });
    editNode(api, 'w1', { spec: { unschedulable: true } });
    for (const machine of [cp1, w1]) await machine.reconcile();
    const status = await succeed(cp1, 'status --cluster');
    t.like(status, {
      revision: 2,
      etcd: [{ node: 'cp1', outcome: 'pass' }],
      lastBackup: { node: 'cp1' },
      problems: [],
    });
    t.like(status.nodes, [
      { name: 'cp1', health: 'healthy', kubeletVersion: 'v1.34.3', revision: 2, cordoned: false, needsReboot: false },
      { name: 'w1', health: 'healthy', revision: 2, cordoned: true, needsReboot: true },
    ]);
    t.regex(await outputOf(cp1, 'nodeboot status --cluster'), /^w1 +healthy +v1\.34\.3 .* 2 +yes +\w+.* needed$/m);
    t.like(conditionOf(api, 'w1'), { status: 'True' });

    const written = [];
    api.events.on('change', (path) => path.includes('kube-node-lease') || written.push(path));
    await pass(600_000);
    for (const machine of [cp1, w1]) await machine.reconcile();
    t.deepEqual(written, []);
  },
);

test.serial('a broken worker is named with its cause and its step, also from a machine outside', async (t) => {
  const { world, cp1, w1, api } = await rolloutCluster(t, 'w1', 'w2');
  const laptop = await world.machine('laptop', { files: { '/srv/k': cp1.read('/etc/kubernetes/admin.conf') } });
  const { diskUsage } = w1;
  w1.diskUsage = { ...diskUsage, inodes: { free: 0, total: 1000 } };
  await w1.reconcile();
  const result = await resultOf(laptop, 'status --cluster --kubeconfig /srv/k');
  t.deepEqual([result.exitCode, healthOf(result)], [7, ['cp1 healthy', 'w1 unhealthy', 'w2 healthy']]);
  t.regex(result.error.message, /^w1: .*inodes/);
  t.is(result.nodes[1].hint, (await resultOf(w1, 'status')).error.hint);
  t.like(conditionOf(api, 'w1'), { status: 'False', message: result.nodes[1].cause });

  w1.diskUsage = diskUsage;
  await w1.reconcile();
  await succeed(laptop, 'status --cluster --kubeconfig /srv/k');
});

test.serial('a node that is silent, or whose daemon does not run, is never healthy', async (t) => {
  const { world, cp1, w1, w2, w3, api } = await rolloutCluster(t, 'w1', 'w2', 'w3');
  await pass(1000);
  w1.isCutOff = true;
  w2.stopDaemon();
  await w2.publishStop();
  w3.stopDaemon();
  editNode(api, 'w3', { status: { nodeInfo: { bootID: 'another' } } });
  await (await world.machine('w4')).join();
  await pass(60_000);
  const result = await resultOf(cp1, 'status --cluster');
  t.is(result.exitCode, 7);
  t.deepEqual(
    result.nodes.map(({ health, cause }) => [health, cause]),
    [
      ['healthy', undefined],
      ['silent', 'Its kubelet does not report'],
      ['no-daemon', 'Its daemon has stopped'],
      ['no-daemon', 'No daemon has run there since its boot'],
      ['no-daemon', 'No daemon runs there'],
    ],
  );
  t.like(conditionOf(api, 'w2'), { status: 'Unknown' });
});

test.serial("a node's words are shown as text, and a status that is not one counts for none", async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1', 'w2');
  await pass(1000);
  const cause = 'red\u001B[31m\nw2 healthy';
  const publish = (name, text) => editNode(api, name, { metadata: { annotations: { 'nodeboot/status': text } } });
  publish('w1', JSON.stringify({ state: 'unhealthy', bootId: w1.bootId, cause, hint: cause, expiresAt: cause }));
  publish('w2', '{"state":');
  const { exitCode, stdout, stderr } = await cp1.cli('nodeboot status --cluster');
  t.is(exitCode, 7);
  t.false((stdout + stderr).includes('\u001B'));
  t.notRegex(stdout + stderr, /^\s*w2 healthy|NaN/m);
  t.regex(stdout, /^w2 +no-daemon/m);
});

test.serial('a worker is told where to run it, and a cluster that does not answer is unhealthy', async (t) => {
  const { cp1, w1 } = await rolloutCluster(t, 'w1');
  t.regex((await resultOf(w1, 'status --cluster')).error.hint, /control plane|--kubeconfig/);
  w1.write({ '/srv/k': cp1.read('/etc/kubernetes/admin.conf') });
  w1.isCutOff = true;
  t.like(await resultOf(w1, 'status --cluster --kubeconfig /srv/k'), { exitCode: 7, nodes: [] });
});
