import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import test from 'ava';
import { NodebootError } from '../../src/index.ts';
import { pass } from '../helpers/fake-clock.js';
import { JOINABLE, fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';

/** A relative link, so that it cannot lead out of the machine. Gives a function that says whether it is still there. */
function link(machine, path, to) {
  const text = relative(dirname(path), to);
  mkdirSync(machine.root + dirname(path), { recursive: true });
  symlinkSync(text, machine.root + path);
  return async () => (await machine.disk.readLink(path)) === text;
}

/** A folder that can be emptied, and never removed. */
function mount(machine, path) {
  const { remove, removeTree } = machine.disk;
  machine.write({ [`${path}/`]: '', '/proc/self/mountinfo': `30 1 8:17 / ${path} rw - ext4 /dev/sdb1 rw\n` });
  machine.disk.remove = async (other) => other !== path && remove(other);
  machine.disk.removeTree = async (other) => {
    if (`${path}/`.startsWith(`${other}/`)) throw new NodebootError('MOUNT_BUSY', `${path} is a mount point`, '');
    await removeTree(other);
  };
}

const BAD_FLAG = { ClusterConfiguration: { apiServer: { extraArgs: [{ name: 'no-such-flag', value: '1' }] } } };

for (const path of ['/var/lib/nodeboot', '/etc/kubernetes', '/var/lib/etcd', '/var/lib/kubelet']) {
  for (const disk of ['mounted', 'not mounted']) {
    test.serial(`a failed init keeps ${path}, a link to a disk that is ${disk}`, async (t) => {
      const cp1 = await fakeWorld(t).machine('cp1', { files: disk === 'mounted' ? { '/mnt/disk/data/': '' } : {} });
      const isLinked = link(cp1, path, '/mnt/disk/data');
      const { error } = await outcome(cp1.init({}, BAD_FLAG));
      t.true([3, 6].includes(error.exitCode), error.stack);
      t.true(await isLinked());
      t.deepEqual(await cp1.disk.list('/mnt/disk/data'), []);
      if (disk === 'mounted') t.truthy(await cp1.disk.stat('/mnt/disk/data'));
    });
  }
}

test.serial('a failed join keeps a link at /var/lib/nodeboot', async (t) => {
  const { world } = await fakeCluster(t);
  const w1 = await world.machine('w1', { files: { '/mnt/state/': '' }, kubeletError: () => 'Error: no' });
  const isLinked = link(w1, '/var/lib/nodeboot', '/mnt/state');
  await t.throwsAsync(w1.join(), { code: 'KUBELET_EXITED' });
  t.true(await isLinked());
});

test.serial('so does bake', async (t) => {
  const builder = await fakeWorld(t).machine('builder', { files: { '/mnt/state/': '' } });
  const isLinked = link(builder, '/var/lib/nodeboot', '/mnt/state');
  await builder.bake({ command: ['/usr/bin/nodeboot'] });
  t.true(await isLinked());
});

test.serial('reset empties the folder that /var/lib/nodeboot links to, and keeps the link', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1', { files: { '/mnt/state/': '' } });
  const isLinked = link(cp1, '/var/lib/nodeboot', '/mnt/state');
  await cp1.init();
  await cp1.reset();
  t.deepEqual(await cp1.disk.list('/mnt/state'), []);
  t.true(await isLinked());
});

test.serial('a failed run keeps the empty folders that were there before it', async (t) => {
  const folders = ['/var/lib/nodeboot', '/etc/kubernetes/manifests', '/var/lib/etcd', '/var/lib/kubelet'];
  const cp1 = await fakeWorld(t).machine('cp1', { files: Object.fromEntries(folders.map((path) => [`${path}/`, ''])) });
  await t.throwsAsync(cp1.init({}, BAD_FLAG), { code: 'CONTROL_PLANE_FAILED' });
  for (const path of folders) t.truthy(await cp1.disk.stat(path), path);
});

test.serial('a file that is a link is that link again after a failed run', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  const path = '/var/lib/kubelet/kubeadm-flags.env';
  w1.write({ '/srv/flags.env': w1.read(path) });
  w1.remove(path);
  link(w1, path, '/srv/flags.env');
  const before = w1.snapshot();
  w1.kubeletError = (args) => args.includes('--v=9') && 'Error: too loud';
  await t.throwsAsync(w1.join({ '--kubelet-arg': ['v=9'] }), { code: 'KUBELET_EXITED' });
  t.deepEqual(w1.snapshot(), before);
});

for (const path of ['/var/lib/nodeboot', '/var/lib/kubelet', '/var/lib/etcd', '/etc/kubernetes/pki']) {
  test.serial(`reset empties ${path} when it is a mount point`, async (t) => {
    const cp1 = await fakeWorld(t).machine('cp1');
    mount(cp1, path);
    await cp1.init();
    await cp1.reset();
    t.deepEqual(await cp1.disk.list(path), []);
    t.false((await cp1.reset()).changed);
  });
}

for (const [file, type] of [
  ['super-admin.conf', ''],
  ['admin.conf', ''],
  ['super-admin.conf', 'FileOrCreate'],
]) {
  test.serial(`a static pod that mounts ${file} as ${type || 'any type'} may be in place before init`, async (t) => {
    const spec = {
      containers: [
        {
          name: 'kube-vip',
          args: ['manager', '--kubeconfig=/admin.conf'],
          volumeMounts: [{ name: 'kubeconfig', mountPath: '/admin.conf' }],
        },
      ],
      volumes: [{ name: 'kubeconfig', hostPath: { path: `/etc/kubernetes/${file}`, type } }],
    };
    const pod = JSON.stringify({ kind: 'Pod', metadata: { name: 'kube-vip', namespace: 'kube-system' }, spec });
    const cp1 = await fakeWorld(t).machine('cp1', { files: { '/etc/kubernetes/manifests/kube-vip.yaml': pod } });
    await cp1.init(JOINABLE);
    await pass(1000);
    t.true(cp1.pods.running('kube-vip').isUp());
    t.is(cp1.podStarts.filter((name) => name === 'kube-vip').length, 1, 'the file was whole when it first started');
  });
}
