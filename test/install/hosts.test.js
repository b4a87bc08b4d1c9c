// Installs on hosts that are not like the lab's, and from mirrors that serve the wrong file.
import test from 'ava';
import { KNOWN_CHECKSUMS } from '../../src/install/checksums.ts';
import { artifactOf, pairedVersions, DEFAULT_KUBERNETES, SOFTWARE } from '../../src/install/software.ts';
import { fakeWorld } from '../helpers/fake-control-plane.js';
import * as upstream from '../helpers/fake-mirror.js';
import { stockMachine } from '../helpers/fake-stock.js';
import { assertRefused, succeed } from '../helpers/fake-upgrade.js';

const { CONTAINERD, KUBERNETES, OLD_GLIBC, STATIC_CONTAINERD, fakeMirror, program, sha256 } = upstream;
const INSTALL = 'install --kubernetes-version 1.34.3';
const KUBELET = KUBERNETES('1.34.3', 'kubelet');

async function stock(t, files) {
  const mirror = await fakeMirror();
  return { mirror, host: await stockMachine(fakeWorld(t), 'cp1', mirror, files) };
}

const makeReadOnly = ({ disk }, folder) =>
  (disk.diskState = async (path) => (path.startsWith(folder) ? 'read-only' : 'writable'));

test.serial('a wrong file with its own checksum is refused, and a mended mirror repairs it', async (t) => {
  const { mirror, host } = await stock(t);
  const good = mirror.files.get(KUBELET);
  for (const [content, message] of [
    [program('Kubernetes v1.33.4'), /should hold kubelet 1\.34\.3, but kubelet says that it is 1\.33\.4/],
    ['<html>Log in</html>', /is no program: it begins with "<html>/],
    ['', /is no program: it is empty/],
    ['\x7FELF', /kubelet does not start/],
  ]) {
    mirror.publish(KUBELET, content);
    await assertRefused(t, host, INSTALL, message);
  }
  mirror.publish(KUBELET, good);
  await mirror.publishArchive(CONTAINERD(), { 'bin/containerd': program('containerd v2.1.9') });
  await assertRefused(t, host, INSTALL, /containerd says that it is 2\.1\.9/);
  t.true((await succeed(host, `${INSTALL} --containerd-version 1.7.34`)).changed);
});

test.serial("upstream's file must have the checksum that nodeboot knows", async (t) => {
  const { mirror, host } = await stock(t);
  t.teardown(() => KNOWN_CHECKSUMS.clear());
  KNOWN_CHECKSUMS.set('v1.34.3/bin/linux/amd64/kubelet', sha256('another'));
  await assertRefused(t, host, INSTALL, /and nodeboot's own list says/);
  KNOWN_CHECKSUMS.set('v1.34.3/bin/linux/amd64/kubelet', sha256(mirror.files.get(KUBELET)));
  await succeed(host, INSTALL);
  t.false(mirror.requests.includes(`${KUBELET}.sha256`));
});

test('every file that is installed by default has a known checksum', (t) => {
  const versions = pairedVersions(DEFAULT_KUBERNETES);
  for (const arch of ['amd64', 'arm64'])
    for (const name of SOFTWARE)
      for (const isStatic of [false, true]) {
        const { url } = artifactOf({ name, version: versions[name], arch, isStatic });
        t.is([...upstream.UPSTREAM_CHECKSUMS.keys()].filter((end) => url.endsWith(`/${end}`)).length, 1, url);
      }
});

test.serial('a host with an old glibc gets the static containerd', async (t) => {
  const { mirror, host } = await stock(t, OLD_GLIBC);
  await succeed(host, INSTALL);
  t.deepEqual(
    [STATIC_CONTAINERD(), CONTAINERD()].map((path) => mirror.requests.includes(path)),
    [true, false],
  );
  t.regex(host.read('/etc/systemd/system/containerd.service'), /^LimitNOFILE=1048576$/m);
});

test.serial('a host that cannot hold or run the software is refused before any download', async (t) => {
  const { mirror, host } = await stock(t);
  const { diskState } = host.disk;
  makeReadOnly(host, '/opt');
  await assertRefused(t, host, INSTALL, /^\/opt is on a read-only file system/);
  host.disk.diskState = diskState;
  host.diskUsage.bytes.free = 100 * 2 ** 20;
  await assertRefused(t, host, INSTALL, /needs over 208 MiB in \/opt\/nodeboot, which has 100 MiB free/);
  host.diskUsage.bytes.free = 2 ** 30;
  host.write({ '/proc/self/mountinfo': '1 0 8:1 / / rw - ext4 a rw\n2 1 8:2 / /opt rw,noexec - ext4 b rw\n' });
  await assertRefused(t, host, INSTALL, /^\/opt is mounted noexec/);
  t.deepEqual(mirror.requests, []);
});

test.serial('where /usr is read-only, a control plane is made, upgraded and removed without it', async (t) => {
  const { host } = await stock(t);
  makeReadOnly(host, '/usr');
  const below = (folder) => Object.keys(host.tree()).filter((path) => path.startsWith(folder));
  const before = below('/usr');
  await succeed(host, 'init --install --kubernetes-version 1.33.4');
  t.regex(host.read('/etc/systemd/system/containerd.service'), /^Environment=PATH=.*:\/opt\/bin$/m);
  t.notRegex(host.read('/etc/kubernetes/manifests/kube-controller-manager.yaml'), /\/usr\/libexec/);
  for (const [line, version] of [
    ['upgrade apply 1.34.3 --yes --install', '1.34.3'],
    ['rollback --yes', '1.33.4'],
  ]) {
    await succeed(host, line);
    t.deepEqual([host.kubeletProcess().args[0], host.kubeletVersion], ['/opt/bin/kubelet', version]);
  }
  t.deepEqual(below('/usr'), before);
  await succeed(host, 'reset --force --uninstall');
  t.deepEqual(
    below('/opt/bin/').filter((path) => !path.endsWith('/')),
    [],
  );
});

test.serial("under SELinux the programs get the labels of their links' paths", async (t) => {
  const { host } = await stock(t, { '/sys/fs/selinux/enforce': '1' });
  await assertRefused(t, host, INSTALL, /Cannot give the programs their SELinux labels/);
  const types = {};
  const typeAt = (path) =>
    /kubelet$/.test(path) ? 'kubelet_exec_t' : /containerd|runc/.test(path) ? 'runtime_t' : 'bin_t';
  host.tools = {
    matchpathcon: (args) => `system_u:object_r:${typeAt(args.at(-1))}:s0`,
    stat: ([, path]) => `unconfined_u:object_r:${types[path] ?? 'usr_t'}:s0`,
    chcon: ([option, path]) => void (types[path] = option.replace('--type=', '')),
  };
  await succeed(host, INSTALL);
  t.like(types, {
    '/opt/nodeboot/kubelet/1.34.3/kubelet': 'kubelet_exec_t',
    '/opt/nodeboot/containerd/2.3.4/containerd-shim-runc-v2': 'runtime_t',
    '/opt/nodeboot/runc/1.4.3/runc': 'runtime_t',
  });
  t.false((await succeed(host, INSTALL)).changed);
});

test.serial("an old containerd is named, and replaced if it is nodeboot's and too old for the kubelet", async (t) => {
  const { mirror, host } = await stock(t);
  t.regex(
    (await succeed(host, `${INSTALL} --containerd-version 2.1.9`)).warnings.join(),
    /2\.1\.9 is of a series at its end/,
  );
  for (const name of ['kubelet', 'kubectl']) mirror.publish(KUBERNETES('1.36.1', name), program('Kubernetes v1.36.1'));
  t.deepEqual((await succeed(host, 'install --kubernetes-version 1.36.1')).warnings, []);
  t.is(host.containerd.version, 'containerd v2.3.4');

  const other = await stockMachine(fakeWorld(t), 'w1', mirror);
  await other.disk.write('/usr/bin/containerd', program('containerd v1.7.24'), 0o755);
  const { warnings } = await succeed(other, 'install --kubernetes-version 1.36.1');
  t.regex(warnings.join(), /1\.7\.24 is older than the 2\.2\.0 that upstream recommends/);
});
