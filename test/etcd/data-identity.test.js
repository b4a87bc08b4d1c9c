import { spawnSync } from 'node:child_process';
import { cpSync, renameSync } from 'node:fs';
import test from 'ava';
import { parse, stringify } from 'yaml';
import { renderDataCheck } from '../../src/control-plane/data-check.render.ts';
import { dataDirOfPod } from '../../src/manifests/read-pod.ts';
import { JOINABLE, fakeCluster, fakeWorld } from '../helpers/fake-control-plane.js';
import { asKubeadms, assertRefused, resultOf, succeed } from '../helpers/fake-upgrade.js';
import { releaseCluster } from '../helpers/release-cluster.js';

const RECORD = '/var/lib/nodeboot/data.json';
const DROP_IN = '/etc/systemd/system/kubelet.service.d/10-nodeboot-mounts.conf';
const CHECK = '/var/lib/kubelet/nodeboot-check-data.sh';
const ETCD = '/etc/kubernetes/manifests/etcd.yaml';
const MEMBER = '/var/lib/etcd/member';
const FSTAB = { '/etc/fstab': '/dev/sdb /var/lib/etcd ext4 nofail 0 2\n' };
const mounts = (...paths) => ({
  '/proc/self/mountinfo': ['/', ...paths].map((path) => `30 1 8:17 / ${path} rw - ext4 /dev/sdb rw\n`).join(''),
});

const clusterIdOf = async (machine) => (await machine.api()).get('/api/v1/namespaces/kube-system').metadata.uid;

/** What the check before the kubelet's start says, run by a real shell on the machine's files. */
function checkAtBoot({ root, read }) {
  const script = read(CHECK)
    .replaceAll(/ (?=\/(var|etc|proc)\/)/g, ` ${root}`)
    .replaceAll(`-qxF ${root}`, '-qxF ')
    .replaceAll(`-qF ' ${root}`, "-qF ' ");
  const { status, stderr } = spawnSync('sh', ['-c', script], { encoding: 'utf8' });
  return status === 0 ? 'starts' : stderr;
}

async function stop(machine) {
  await (await machine.context().host.initSystem()).stop('kubelet');
  for (const { id } of await machine.pods.cri.listSandboxes()) await machine.pods.cri.removeSandbox(id);
}

async function start(machine) {
  await (await machine.context().host.initSystem()).restart('kubelet');
  await machine.world.settle();
}

test.serial('with its mount absent, nothing starts etcd, not even on an old copy below the mount point', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1', { files: { ...FSTAB, ...mounts() } });
  await assertRefused(t, cp1, 'init', /^\/var\/lib\/etcd is not mounted/);
  cp1.write(mounts('/var/lib/etcd'));
  await cp1.init(JOINABLE);
  t.like(JSON.parse(cp1.read(RECORD)), { clusterId: await clusterIdOf(cp1), mounts: ['/var/lib/etcd'] });
  t.regex(cp1.read(DROP_IN), /^RequiresMountsFor=\/var\/lib\/etcd$/m);
  t.is(checkAtBoot(cp1), 'starts');

  await stop(cp1);
  cp1.write({ '/etc/fstab': '', ...mounts() });
  t.regex(checkAtBoot(cp1), /\/var\/lib\/etcd is not mounted/);
  t.deepEqual((await resultOf(cp1, 'status')).problems, [
    "/var/lib/etcd is not mounted, and etcd's data belongs on it",
  ]);
  await assertRefused(t, cp1, 'init --ignore-preflight-errors all', /is not mounted/);

  cp1.remove(RECORD);
  t.is(checkAtBoot(cp1), 'starts');
  await succeed(cp1, 'init');
  t.deepEqual(JSON.parse(cp1.read(RECORD)).mounts, []);
});

test.serial('the check at boot also guards data that etcd mounts by a subPath', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  await cp1.init(JOINABLE);
  const etcd = parse(cp1.read(ETCD));
  etcd.spec.volumes.find(({ name }) => name === 'etcd-data').hostPath.path = '/var/lib';
  etcd.spec.containers[0].volumeMounts.find(({ name }) => name === 'etcd-data').subPath = 'etcd';
  await stop(cp1);
  cp1.write({ [ETCD]: stringify(etcd), [CHECK]: renderDataCheck([], dataDirOfPod(etcd), etcd) });
  t.is(checkAtBoot(cp1), 'starts');
  renameSync(cp1.root + MEMBER, `${cp1.root}/moved`);
  t.regex(checkAtBoot(cp1), /\/var\/lib\/etcd holds no data/);
});

for (const maker of ['nodeboot', 'an earlier nodeboot', 'kubeadm']) {
  test.serial(`no command founds a new cluster on a control plane of ${maker} that has lost its data`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    await stop(cp1);
    cp1.remove(MEMBER);
    if (maker === 'kubeadm') asKubeadms(cp1);
    else if (maker !== 'nodeboot') cp1.remove(RECORD);
    else t.regex(checkAtBoot(cp1), /holds no data/);
    for (const line of ['init', 'init --skip-phases preflight', 'init phase kubelet-start', 'init phase etcd local'])
      t.is((await assertRefused(t, cp1, line, /holds no data/)).error.code, 'ETCD_DATA_MISSING');
    for (const line of ['join', 'upgrade node', 'upgrade apply 1.34.3 -y'])
      await assertRefused(t, cp1, `${line} --timeout 20s`, /^(?!It succeeded)/);
    // As after a boot at which the kubelet could not start.
    cp1.kubelet.starts = 0;
    await resultOf(cp1, 'daemon pass');
    t.is(cp1.kubelet.pid, undefined);
    t.regex((await resultOf(cp1, 'status')).problems.join(), /holds no data/);
  });
}

test.serial(
  'an empty cluster that etcd has founded fails status, and is not recorded; restore ends that',
  async (t) => {
    const { cp1 } = await fakeCluster(t);
    const id = await clusterIdOf(cp1);
    await succeed(cp1, 'backup /b.tar');
    await stop(cp1);
    cp1.remove(MEMBER);
    await start(cp1);
    t.regex((await resultOf(cp1, 'status')).problems.join(), new RegExp(`holds the data of .* belongs to ${id}$`));
    t.regex(checkAtBoot(cp1), /another cluster/);
    await assertRefused(t, cp1, 'init', /holds the data of/);
    await resultOf(cp1, 'daemon pass');
    t.is(JSON.parse(cp1.read(RECORD)).clusterId, id);

    await succeed(cp1, 'restore /b.tar --yes');
    await cp1.world.settle();
    t.deepEqual([(await cp1.status()).problems, cp1.read(`${MEMBER}/nodeboot-cluster`)], [[], `${id}\n`]);
  },
);

test.serial('the data of an earlier cluster on the same host is other data', async (t) => {
  const { cp1 } = await fakeCluster(t);
  cpSync(cp1.root + MEMBER, `${cp1.root}/earlier`, { recursive: true });
  await cp1.reset({ '--discard-etcd-data': true });
  await cp1.init();
  await stop(cp1);
  cp1.remove(MEMBER);
  renameSync(`${cp1.root}/earlier`, cp1.root + MEMBER);
  t.regex(checkAtBoot(cp1), /another cluster/);
  await assertRefused(t, cp1, 'init', /holds the data of the cluster/);
});

test.serial("what kubeadm's reset leaves of the record does not stop a new cluster", async (t) => {
  const { cp1 } = await fakeCluster(t);
  await stop(cp1);
  for (const path of [MEMBER, '/etc/kubernetes', '/var/lib/kubelet']) cp1.remove(path);
  await cp1.init();
  t.is(JSON.parse(cp1.read(RECORD)).clusterId, await clusterIdOf(cp1));
});

test.serial('a control plane of an earlier release gains the record with no restart and no drift', async (t) => {
  const { cp1 } = await releaseCluster(t, '55f60ca', 'done');
  const before = [cp1.podStarts.length, cp1.kubelet.starts, []];
  t.deepEqual((await cp1.status()).drift, []);
  await succeed(cp1, 'daemon pass');
  t.is(JSON.parse(cp1.read(RECORD)).clusterId, await clusterIdOf(cp1));
  t.deepEqual([cp1.podStarts.length, cp1.kubelet.starts, (await cp1.status()).drift], before);
});

test.serial("a worker's kubelet waits for a mount of its own folder, until a reset", async (t) => {
  const { world } = await fakeCluster(t);
  const files = { '/etc/fstab': '/dev/sdb /var/lib/kubelet ext4 nofail 0 2\n', ...mounts('/var/lib/kubelet') };
  const w1 = await world.machine('w1', { files });
  await w1.join();
  t.regex(w1.read(DROP_IN), /^RequiresMountsFor=\/var\/lib\/kubelet$/m);
  await w1.reset();
  t.false(DROP_IN in w1.tree());
});
