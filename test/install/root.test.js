// The built command, installing below a folder from a mirror on loopback.
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { execa } from 'execa';
import { parse } from 'smol-toml';
import { nodeboot, nodebootJson } from '../helpers/cli.js';
import { CNI, CONTAINERD, KUBERNETES, RUNC, fakeMirror, program, tarOf } from '../helpers/fake-mirror.js';
import { makeTree, readTree } from '../helpers/tree.js';

async function setUp(t, { files, intercept } = {}) {
  const [root, mirror] = [makeTree(t, files), await fakeMirror()];
  const url = await mirror.serve(t, intercept);
  const run = (command, ...more) => nodebootJson([command, '--root', root, '--mirror', url, ...more]);
  const install = (version = '1.34.3', ...more) => run('install', '--kubernetes-version', version, ...more);
  const paths = () => readdirSync(root, { recursive: true }).filter((path) => !/^run(\/|$)/.test(path));
  const assertRefused = async (code, message, attempt = install) => {
    const before = [paths(), readTree(root)];
    const { json } = await attempt();
    t.like(json, { changed: false, error: { code } });
    t.regex(json.error.message, message);
    t.deepEqual([paths(), readTree(root)], before);
  };
  const says = async (path) => (await execa(root + path)).stdout;
  return { root, mirror, url, run, install, assertRefused, says };
}

test('an empty tree gets every program, with a unit and a config, and a second run asks for nothing', async (t) => {
  const { root, mirror, install, says } = await setUp(t);
  const { json } = await install();
  t.like(json, { ok: true, changed: true });
  t.deepEqual(
    await Promise.all(['bin/kubelet', 'bin/kubectl', 'bin/ctr', 'sbin/runc'].map((name) => says(`/usr/local/${name}`))),
    ['Kubernetes v1.34.3', 'Client Version: v1.34.3', 'ctr v2.3.4', 'runc version 1.4.3 for amd64'],
  );
  t.deepEqual(readdirSync(`${root}/opt/cni/bin`), ['.nodeboot', 'bridge', 'host-local', 'loopback', 'portmap', 'vlan']);
  t.is(statSync(`${root}/opt/nodeboot/kubelet/1.34.3`).mode & 0o777, 0o755);
  const tree = readTree(root, { stamps: true });
  t.regex(tree['/etc/systemd/system/containerd.service'], /^ExecStart=\/usr\/local\/bin\/containerd$/m);
  t.like(parse(readFileSync(`${root}/etc/containerd/config.toml`, 'utf8')), {
    version: 3,
    plugins: {
      'io.containerd.cri.v1.images': { pinned_images: { sandbox: 'registry.k8s.io/pause:3.10.1' } },
      'io.containerd.cri.v1.runtime': { containerd: { runtimes: { runc: { options: { SystemdCgroup: true } } } } },
    },
  });

  mirror.requests.length = 0;
  t.like((await install()).json, { changed: false, software: json.software });
  t.deepEqual([readTree(root, { stamps: true }), mirror.requests], [tree, []]);
});

test("a second install keeps containerd's settings that it leaves out", async (t) => {
  const { root, install } = await setUp(t);
  await install('1.34.3', '--cgroup-driver', 'cgroupfs', '--image-repository', 'registry.example:5000/k8s');
  t.like((await install()).json, { ok: true, changed: false });
  await install('1.34.3', '--cgroup-driver', 'systemd');
  t.regex(readTree(root)['/etc/containerd/config.toml'], /registry\.example:5000\/k8s\/pause:[^]*SystemdCgroup = true/);
});

test('the downloads run side by side', async (t) => {
  const held = [];
  const intercept = ({ url }, reply, bytes) => {
    if (url.includes('.sha256')) return false;
    if (held.push(() => reply.end(bytes)) === 5) for (const release of held) release();
    return true;
  };
  t.true((await (await setUp(t, { intercept })).install()).json.ok);
});

test('a dry run names each download and file, and asks for and writes nothing', async (t) => {
  const { root, mirror, url, install } = await setUp(t);
  const { json } = await install('1.34.3', '--dry-run');
  t.true(json.diff.includes(`# download kubelet 1.34.3 from ${url}/${KUBERNETES('1.34.3', 'kubelet')}\n`));
  t.regex(json.diff, /^\+SystemdCgroup = true$/m);
  t.deepEqual([json.changed, readdirSync(root), mirror.requests], [true, [], []]);
});

test('named versions replace the paired ones, and containerd 1 gets a config that it can read', async (t) => {
  const { root, install, says } = await setUp(t);
  await install('1.33.4', '--containerd-version', '2.1.9');
  t.is(await says('/usr/local/bin/containerd'), 'containerd v2.1.9');
  await install('v1.34.3');
  t.deepEqual(
    [await says('/usr/local/bin/kubelet'), await says('/usr/local/bin/containerd')],
    ['Kubernetes v1.34.3', 'containerd v2.1.9'],
  );
  await install(
    '1.34.3',
    '--containerd-version',
    'v1.7.34',
    '--image-repository',
    'r.example/k8s',
    '--cgroup-driver',
    'cgroupfs',
  );
  t.is(await says('/usr/local/bin/containerd'), 'containerd v1.7.34');
  const runc = { runtime_type: 'io.containerd.runc.v2', options: { SystemdCgroup: false } };
  t.like(parse(readFileSync(`${root}/etc/containerd/config.toml`, 'utf8')), {
    version: 2,
    plugins: {
      'io.containerd.grpc.v1.cri': { sandbox_image: 'r.example/k8s/pause:3.10.1', containerd: { runtimes: { runc } } },
    },
  });
});

test("containerd's config is the user's once it is edited, also to an uninstall", async (t) => {
  const { root, install } = await setUp(t);
  await install('1.33.4');
  const path = `${root}/etc/containerd/config.toml`;
  const edited = `${readFileSync(path, 'utf8')}# mine\n`;
  writeFileSync(path, edited);
  t.true((await install('1.34.3')).json.ok);
  const { json } = await nodebootJson(['reset', '--force', '--root', root]);
  t.true(json.left.some((line) => line.includes('--uninstall')) && existsSync(`${root}/usr/local/bin/kubelet`));
  await nodeboot(['reset', '--force', '--uninstall', '--root', root]);
  t.deepEqual(readTree(root), { '/etc/containerd/config.toml': edited });
});

test('what fits is kept, and is not downloaded or uninstalled', async (t) => {
  const files = {
    '/usr/bin/kubelet': program('Kubernetes v1.34.3'),
    '/usr/local/bin/kubectl': program('Client Version: v1.28.0'),
    '/usr/bin/containerd': program('containerd github.com/containerd/containerd 1.7.24~ds1 1.7.24~ds1-6'),
    '/lib/systemd/system/containerd.service': '[Service]\nExecStart=/usr/bin/containerd\n',
    '/etc/containerd/config.toml': 'version = 2\n',
    '/usr/sbin/runc': program('runc version 1.1.15+ds1'),
    '/opt/cni/bin/portmap': program("a network plugin's own"),
  };
  const { root, mirror, install } = await setUp(t, { files });
  const { json } = await install();
  t.like(readTree(root), files);
  t.deepEqual(mirror.requests, [`${CNI()}.sha256`, CNI()]);
  t.true(
    json.warnings.some((line) => /^\/usr\/local\/bin\/kubectl, .* is 1\.28\.0, and kubectl 1\.33 to 1\.35/.test(line)),
  );
  await nodeboot(['reset', '--force', '--uninstall', '--root', root]);
  t.deepEqual(readTree(root), {
    ...files,
    '/etc/systemd/system/multi-user.target.wants/containerd.service': '-> /lib/systemd/system/containerd.service',
  });
});

for (const [what, files, message] of [
  [
    'a kubelet of another version',
    { '/usr/bin/kubelet': program('Kubernetes v1.33.4') },
    /^\/usr\/bin\/kubelet, which nodeboot did not install, is 1\.33\.4, and kubelet 1\.34\.3 is needed$/,
  ],
  [
    'an old containerd and runc',
    { '/usr/bin/containerd': program('containerd 1.5.9'), '/usr/sbin/runc': program('runc version 1.0.0') },
    /1\.6\.0 or newer is needed\n.*runc 1\.1\.0 or newer/,
  ],
  ['a file where a link goes', { '/usr/local/bin/ctr': 'notes' }, /ctr, .* is in the way of containerd 2\.3\.4/],
  ['a program that does not run', { '/usr/local/bin/kubelet': '#!/bin/sh\nexit 1\n' }, /does not say its version/],
  [
    "another containerd's unit",
    { '/etc/systemd/system/containerd.service': '[Service]\nExecStart=/opt/containerd\n' },
    /starts \/opt\/containerd, and not/,
  ],
  ['OpenRC', { '/sbin/openrc-run': '' }, /only under systemd/],
]) {
  test(`${what} stops the install before any download`, async (t) => {
    const { mirror, assertRefused } = await setUp(t, { files });
    await assertRefused('INSTALL_BLOCKED', message);
    t.deepEqual(mirror.requests, []);
  });
}

test("a kubelet that was written through nodeboot's link is the user's", async (t) => {
  const { root, install, assertRefused } = await setUp(t);
  await install('1.33.4');
  writeFileSync(`${root}/usr/local/bin/kubelet`, program('Kubernetes v1.33.9'));
  await assertRefused('INSTALL_BLOCKED', /is 1\.33\.9/);
});

test('a program that is emptied or deleted is fetched again, in the version that it had', async (t) => {
  const { root, mirror, install } = await setUp(t);
  await install('1.33.4', '--containerd-version', '2.1.9');
  await install('1.34.3');
  const tree = readTree(root);
  writeFileSync(`${root}/usr/local/bin/kubelet`, '');
  rmSync(`${root}/opt/nodeboot/containerd/2.1.9/ctr`);
  mirror.requests.length = 0;
  t.deepEqual(
    (await install()).json.changes.map(({ target }) => target),
    ['kubelet 1.34.3', 'containerd 2.1.9'],
  );
  t.deepEqual([readTree(root), mirror.requests.length], [tree, 4]);
});

test('a program that was copied over a link outlives a repair, a newer release and an uninstall', async (t) => {
  const { root, mirror, install, says } = await setUp(t);
  await install();
  writeFileSync(`${root}/opt/cni/bin/portmap`, program('mine'));
  writeFileSync(`${root}/opt/cni/bin/bridge`, '');
  t.true((await install()).json.changed);
  t.deepEqual([await says('/opt/cni/bin/portmap'), statSync(`${root}/opt/cni/bin/bridge`).size > 0], ['mine', true]);
  const plugins = ['bridge', 'host-local', 'loopback', 'portmap'].map((name) => [name, program('CNI plugin v1.9.2')]);
  await mirror.publishArchive(CNI('1.9.2'), Object.fromEntries(plugins));
  t.true((await install('1.34.3', '--cni-version', '1.9.2')).json.changed);
  const { json } = await nodebootJson(['reset', '--force', '--uninstall', '--root', root]);
  t.regex(json.left.join('\n'), /^\/opt\/cni\/bin\/\.nodeboot\/cni\/1\.9\.1\/portmap, /m);
  t.deepEqual([await says('/opt/cni/bin/portmap'), existsSync(`${root}/usr/local/bin/kubelet`)], ['mine', false]);
});

test('a program in the store that was written over is named, until it is moved away', async (t) => {
  const { root, install, assertRefused, says } = await setUp(t);
  await install();
  writeFileSync(`${root}/usr/local/bin/ctr`, program('mine'));
  const message = /^\/opt\/nodeboot\/containerd\/2\.3\.4\/ctr, which nodeboot did not install, is in the way/;
  await assertRefused('INSTALL_BLOCKED', message);
  rmSync(`${root}/usr/local/bin/ctr`);
  await assertRefused('INSTALL_BLOCKED', message);
  rmSync(`${root}/opt/nodeboot/containerd/2.3.4/ctr`);
  await install();
  t.is(await says('/usr/local/bin/ctr'), 'ctr v2.3.4');
});

test("a cgroup driver that the user's config of containerd does not have gets a warning", async (t) => {
  const { install } = await setUp(t, { files: { '/etc/containerd/config.toml': 'version = 2\n' } });
  const warningsFor = async (driver) => (await install('1.34.3', '--cgroup-driver', driver)).json.warnings.join();
  t.regex(await warningsFor('systemd'), /config\.toml keeps the cgroup driver cgroupfs, though systemd is asked for/);
  t.notRegex(await warningsFor('cgroupfs'), /cgroup driver/);
});

test('a bad option is explained for the command that was run', async (t) => {
  const { install } = await setUp(t);
  t.is((await install('1.34')).json.error.hint, "See 'nodeboot install --help'.");
  t.regex((await install('stable-1.33')).json.error.message, /which nodeboot's default version, 1\.34\.3, is not/);
  t.like((await nodebootJson(['user-data', 'init', '--bundle', 'k8s.tar'])).json.error, {
    message: '--bundle: expected an absolute path, or an http:// or https:// URL',
    hint: "See 'nodeboot user-data init --help'.",
  });
});

test('a host with another runtime gets no containerd', async (t) => {
  const { install } = await setUp(t, { files: { '/usr/bin/crio': program('crio') } });
  t.deepEqual(
    (await install()).json.software.map(({ name }) => name),
    ['kubelet', 'kubectl', 'cni'],
  );
});

test('a version that does not exist is named, with its option', async (t) => {
  const { install, assertRefused } = await setUp(t);
  await assertRefused('DOWNLOAD_NOT_FOUND', /^kube\w+ 1\.34\.99 for amd64 was not found: http/, () =>
    install('1.34.99'),
  );
  t.regex((await install('1.34.3', '--runc-version', '9.9.9')).json.error.hint, /--runc-version/);
  await assertRefused('CONFIG_INVALID', /--cni-version: expected a whole version/, () =>
    install('1.34.3', '--cni-version', '../x'),
  );
});

for (const path of [KUBERNETES('1.34.3', 'kubelet'), CONTAINERD(), RUNC(), CNI()]) {
  test(`a changed ${path.split('/').at(-1)} is refused, on an empty host and on one with an earlier version`, async (t) => {
    const { mirror, install, assertRefused } = await setUp(t);
    const good = mirror.files.get(path);
    mirror.files.set(path, Buffer.concat([good.subarray(0, 30), Buffer.from('changed'), good.subarray(37)]));
    await assertRefused('CHECKSUM_MISMATCH', /has the SHA-256 checksum \w{64}, and http.* says \w{64}$/);
    if (!path.includes('kubelet')) return;
    await install('1.33.4');
    await assertRefused('CHECKSUM_MISMATCH', /kubelet has/);
  });
}

test('a download that is always cut leaves nothing', async (t) => {
  const intercept = ({ url }, reply, bytes) =>
    url.endsWith('.tgz') &&
    reply.writeHead(200, { 'content-length': bytes.length }).write(bytes.subarray(0, 99), () => reply.socket.end());
  await (await setUp(t, { intercept })).assertRefused('DOWNLOAD_FAILED', /\.tgz was cut off after 99 bytes$/);
});

test('a login page in place of a checksum is named', async (t) => {
  const { mirror, assertRefused } = await setUp(t);
  mirror.files.set(`${CNI()}.sha256`, Buffer.from('<html>Log in</html>'));
  await assertRefused('DOWNLOAD_INVALID', /holds no checksum of cni-plugins/);
});

const containerd = { name: 'bin/containerd', content: program('containerd') };
const headerOfSize = async (size) => {
  const header = (await tarOf([{ name: 'bin/ctr' }])).subarray(0, 512);
  header.write(size.toString(8).padStart(11, '0'), 124);
  header.fill(' ', 148, 156).write(
    header
      .reduce((sum, byte) => sum + byte, 0)
      .toString(8)
      .padStart(6, '0'),
    148,
  );
  return header;
};

for (const [what, make, message] of [
  [
    'climbs out of its folder',
    () => tarOf([containerd, { name: 'bin/../../../../../../etc/evil' }]),
    /leads outside its folder/,
  ],
  ['names an absolute path', () => tarOf([containerd, { name: '/etc/evil' }]), /leads outside its folder/],
  [
    'holds a symbolic link',
    () => tarOf([{ name: 'bin', type: 'symlink', linkname: '/etc' }, containerd]),
    /link or a device/,
  ],
  ['holds a hard link', () => tarOf([{ name: 'bin/ctr', type: 'link', linkname: '/etc/passwd' }]), /link or a device/],
  ['is too large', () => headerOfSize(2 ** 31), /holds more than 1 GiB/],
  [
    'has too many files',
    () => tarOf(Array.from({ length: 1001 }, (_, n) => ({ name: `f${n}` }))),
    /more than 1000 files/,
  ],
  ['ends early', () => headerOfSize(5000), /is cut off, damaged or no archive/],
  ['is no archive', () => randomBytes(2000), /is cut off, damaged or no archive/],
  ['lacks its program', () => tarOf({ 'bin/ctr': 'x' }), /holds none of its programs/],
]) {
  test(`an archive that ${what} is refused, though its checksum is right`, async (t) => {
    const { mirror, assertRefused } = await setUp(t);
    mirror.publish(CONTAINERD(), gzipSync(await make()));
    await assertRefused('DOWNLOAD_INVALID', message);
  });
}

test('bake and join install below a folder, and render for the kubelet that they install', async (t) => {
  const { root, run } = await setUp(t, { files: { '/usr/bin/nodeboot': program('nodeboot') } });
  const bake = (...more) => run('bake', '--install', '--kubernetes-version', '1.33.4', ...more);
  t.regex((await bake('--dry-run')).json.diff, /^\+ExecStart=\/usr\/local\/bin\/kubelet /m);
  t.regex((await bake('--verify')).json.error.message, /A bake would download kubelet 1\.33\.4/);
  t.like((await bake()).json, { ok: true, facts: { kubeletVersion: { value: '1.33.4' } } });
  t.true((await bake('--verify')).json.ok);
  t.false(existsSync(`${root}/var/lib/nodeboot`));

  const { json } = await run('join', '--install', '--kubelet-version', '1.34.3');
  t.like(json.facts, { kubeletPath: { value: '/usr/local/bin/kubelet' }, cgroupDriver: { value: 'systemd' } });
  t.notRegex(readTree(root)['/var/lib/nodeboot/state.json'], /mirror|install"/);
});

test("a mirror's password is in no output, and user-data carries the options in a file for root", async (t) => {
  const { root, url } = await setUp(t);
  const source = ['--install', '--mirror', url.replace('//', '//me:hunter2@')];
  for (const args of [
    ['config', 'print'],
    ['join', '--root', root, '--verbose', '--kubelet-version', '1.34.99'],
    ['join', '--root', root, '--dry-run'],
  ])
    t.notRegex((await nodeboot([...args, ...source], { all: true })).all, /hunter2/);
  const { stdout } = await nodeboot(['user-data', 'init', ...source, '--runc-version', '1.4.3']);
  t.regex(stdout, /install: true/);
  t.regex(stdout, /mirror: http:\/\/me:hunter2@[^]*permissions: ['"]0600/);
});
