import test from 'ava';
import { untilHealthy } from '../helpers/breakages.js';
import { configText } from '../helpers/config-text.js';
import { interrupt, said, succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';
import { reboot, startDaemon, untilWritten, writeDaemonUnit } from '../helpers/recovery-lab.js';

test.afterEach.always(removeHosts);

const markersOf = async (host) =>
  (await host.kubectl('get configmap before after --ignore-not-found -o name'))
    .replaceAll('configmap/', '')
    .replace('\n', ' ');
const TURN = 'node-restriction.kubernetes.io/nodeboot-rollout';

async function backedUp(config, prepare = 'true') {
  const cp = await startHost('cp', 10);
  await cp.sh(prepare);
  await cp.write('/etc/nodeboot/config.yaml', configText(config));
  await succeed(cp, 'init --skip-phases addon');
  await untilWritten(cp, 'before');
  await cp.kubectl(`label node cp ${TURN}=0123abcd.prepare`);
  await succeed(cp, 'backup /srv/cluster.tar');
  await untilWritten(cp, 'after');
  await writeDaemonUnit(cp);
  await startDaemon(cp);
  return cp;
}

test("a restore names etcd's full disk and leaves the kubelet enabled; a backup needs its mount", async (t) => {
  const daemon = { backup: { folder: '/mnt/backups' } };
  const mount =
    'mkdir -p /var/lib/etcd /mnt/backups && for at in /var/lib/etcd /mnt/backups; do mount -t tmpfs -o size=600m none $at; done';
  const cp = await backedUp({ NodebootConfiguration: { daemon } }, mount);
  await eventually('a scheduled backup', () => cp.sh('ls /mnt/backups/*.tar'));

  await cp.sh('fallocate -l $(($(df --output=avail /var/lib/etcd | tail -1) - 2000))K /var/lib/etcd/filler');
  const { exitCode, json } = await cp.nodeboot('restore /srv/cluster.tar --yes --ignore-preflight-errors=Disk');
  t.regex(json.error.message, /The disk of \/var\/lib\/etcd is full/);
  t.deepEqual([exitCode, await cp.sh('systemctl is-enabled kubelet')], [6, 'enabled']);
  await cp.sh('rm /var/lib/etcd/filler');
  await untilHealthy(cp);
  t.is(await markersOf(cp), 'before after');

  await cp.sh('umount /mnt/backups');
  t.regex((await cp.nodeboot('status')).json.problems.join(), /^\/mnt\/backups is not mounted/);
  t.is((await cp.nodeboot('backup /mnt/backups/b.tar')).exitCode, 3);
  t.is(await cp.sh('ls -A /mnt/backups'), '');
});

test("with a wal-dir, a restore is given up after a power cut, and a backup and etcd's snapshot are restored", async (t) => {
  const etcd = { local: { extraArgs: [{ name: 'wal-dir', value: '/var/lib/etcd/log' }] } };
  const cp = await backedUp({ ClusterConfiguration: { etcd } });
  await cp.sh('cp /srv/cluster.tar /run/cluster.tar && chown nobody /run/cluster.tar');
  const verified = await cp.sh(
    'setpriv --reuid=nobody --regid=nogroup --clear-groups nodeboot backup verify /run/cluster.tar -o json',
  );
  t.like(JSON.parse(verified), {
    sound: true,
    clusterId: await cp.kubectl('get ns kube-system -o jsonpath={.metadata.uid}'),
  });

  t.is((await interrupt(cp, 'restore /run/cluster.tar --yes', said('Making etcd'))).exitCode, 137);
  await reboot(cp);
  t.regex((await cp.nodeboot('restore /run/cluster.tar --yes')).json.error.hint, /restore --abort/);
  await succeed(cp, 'restore --abort');
  await untilHealthy(cp);
  t.deepEqual([await markersOf(cp), await cp.sh('systemctl is-enabled kubelet')], ['before after', 'enabled']);

  await succeed(cp, 'restore /srv/cluster.tar --yes');
  await untilHealthy(cp);
  t.is(await markersOf(cp), 'before');
  t.regex(await cp.sh('ls -A /var/lib/etcd'), /^log\nlog\.before-\S+\nmember\nmember\.before-\S+$/);
  t.is(await cp.kubectl(`get node -l ${TURN} -o name`), '');
  // By this gap a node knows an object that came back with a restore.
  const asNode =
    'kubectl --kubeconfig /etc/kubernetes/kubelet.conf get --raw /api/v1/nodes?fieldSelector=metadata.name%3Dcp';
  const old = await cp.kubectl('get configmap before -o jsonpath={.metadata.resourceVersion}');
  t.true(JSON.parse(await cp.sh(asNode)).metadata.resourceVersion - old >= 1e9);

  await cp.sh('tar -xOf /srv/cluster.tar etcd.db >/srv/etcd.db');
  await untilWritten(cp, 'after');
  t.like(await succeed(cp, 'backup verify /srv/etcd.db'), { kind: 'snapshot' });
  await succeed(cp, 'restore /srv/etcd.db --yes');
  await untilHealthy(cp);
  t.is(await markersOf(cp), 'before');
});
