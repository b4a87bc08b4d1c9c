// The choice of the Node.js in the release, and real work on the newest long-term one.
import { X509Certificate } from 'node:crypto';
import { copyFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import test from 'ava';
import { execa } from 'execa';
import { inScratch, projectPath, startBareHost } from '../helpers/image.js';
import { labHost, removeHosts, runPod, untilReady } from '../helpers/lab.js';
import { buildRelease, installWith } from '../helpers/release.js';

let plain, lts;

const script = (name, ...args) =>
  execa(process.execPath, [projectPath(`scripts/${name}.js`), ...args], { reject: false });

test.before(async () => {
  plain = await buildRelease('--node', process.execPath);
  lts = await buildRelease('--lts', '--revision', '2');
});

test.after.always(removeHosts);

test("both executables make certificates on QEMU's default CPU", (t) =>
  inScratch(async (folder) => {
    // Debian 12's qemu-user misaligns the stack of a signal handler, which crashes Node.js 26 on any CPU.
    await execa(projectPath('scripts/lab/unpack'), ['trixie', folder, 'qemu-user']);
    for (const executable of [`${plain.folder}/nodeboot`, `${lts.folder}/bin/nodeboot`]) {
      await inScratch(async (root) => {
        const options = ['--root', root, '--kubelet-version', '1.34.3', '--apiserver-advertise-address', '192.0.2.1'];
        await execa(`${folder}/usr/bin/qemu-x86_64`, [
          '-cpu',
          'qemu64',
          executable,
          'init',
          'phase',
          'certs',
          'all',
          ...options,
        ]);
        const read = async (name) => new X509Certificate(await readFile(`${root}/etc/kubernetes/pki/${name}.crt`));
        t.true((await read('apiserver')).verify((await read('ca')).publicKey));
      });
    }
  }));

test('the long-term release comes with licence texts, and looks for nothing where it was built', async (t) => {
  const licences = await readFile(`${lts.folder}/LICENSES`, 'utf8');
  t.regex(licences, /==== Node\.js [\d.]+ \(MIT\) ====\n\nNode\.js is licensed/);
  t.regex(licences, /==== openssl .*\n\n\s*Apache License/);
  t.regex(licences, /==== libstdcxx .*\n\nGCC RUNTIME LIBRARY EXCEPTION/);
  t.like(await execa('grep', ['-rlF', plain.folder, `${lts.folder}/lib`], { reject: false }), {
    exitCode: 1,
    stdout: '',
  });
  // The snapshot in the launcher remembers the command line that made it, and uses that for nothing.
  t.regex(
    (await execa('readelf', ['-d', `${lts.folder}/bin/nodeboot`])).stdout,
    /\[\$ORIGIN\/\.\.\/lib:\/usr\/lib\/nodeboot\/lib\]/,
  );
});

test('the .deb upgrades to the long-term release, which makes a cluster of two nodes', async (t) => {
  const [cp, w1] = [await startBareHost('cp', 10), await startBareHost('w1', 11)];
  for (const [host, { deb }] of [
    [cp, plain],
    [cp, lts],
    [w1, lts],
  ]) {
    t.like(await installWith(host, 'dpkg -i', deb), { exitCode: 0, stderr: '' });
  }
  t.is(await cp.sh('dpkg --verify nodeboot'), '');
  const { stderr } = await execa(`${lts.folder}/bin/nodeboot`, ['version']);
  t.is((await cp.attempt('nodeboot version')).stderr, stderr);
  await w1.sh((await cp.nodeboot('init')).json.joinCommand);
  await untilReady(cp, w1);
  t.is(await runPod(cp, 'w1', 'echo ran'), 'ran');
  t.like((await w1.nodeboot('status')).json, { ok: true, drift: [] });
  t.is(await w1.sh('ln -s /usr/bin/nodeboot /usr/local/bin/kubeadm && kubeadm version -o short'), 'v1.34.3');
});

test('the long-term release bakes an image in a chroot without /proc', async (t) => {
  const w1 = labHost('w1', 11);
  await w1.sh('nodeboot reset --force');
  const output = await w1.sh(`unshare -m sh -ec 'mount -t tmpfs root /mnt; cp -P /bin /lib /lib64 /mnt
    for d in /usr /etc /var /opt /dev; do mount -m --rbind $d /mnt$d; done; chroot /mnt nodeboot bake' 2>&1`);
  t.regex(output, /No container runtime is running[^]*nodeboot\.service/);
});

test('a Node.js without its licence text is packaged only with --node-license', (t) =>
  inScratch(async (folder) => {
    const [node, licence] = [`${folder}/bin/node`, `${folder}/terms`];
    await mkdir(`${folder}/bin`);
    await copyFile(process.execPath, node);
    await writeFile(licence, 'The terms.\n');
    const refused = await script('package', '--node', node);
    t.is(refused.exitCode, 1);
    t.regex(refused.stderr, /No licence text .* --node-license/);

    // No package with these terms may be left in release/.
    t.teardown(() => buildRelease());
    const { deb } = await buildRelease('--node', node, '--node-license', licence);
    await execa('dpkg-deb', ['--extract', deb, `${folder}/tree`]);
    for (const path of [`${plain.folder}/LICENSES`, `${folder}/tree/usr/share/doc/nodeboot/copyright`]) {
      t.true(
        (await readFile(path, 'utf8')).endsWith(`==== Node.js ${process.versions.node} (MIT) ====\n\nThe terms.\n`),
      );
    }
  }));

test('by default the packages embed a Node.js that still gets fixes', (t) =>
  inScratch(async (folder) => {
    await execa('dpkg-deb', ['--extract', (await buildRelease()).deb, folder]);
    const { stdout } = await execa(`${folder}/usr/bin/nodeboot`, ['version', '-o', 'json']);
    t.false(JSON.parse(stdout).nodejs.pastEndOfLife);
  }));

test('options that cannot work are refused', async (t) => {
  for (const [args, message] of [
    [['--lts', '--node', process.execPath], /--lts brings its own/],
    [['--revision', '1-a'], /--revision is a number/],
    [['--node', `${lts.folder}/bin/nodeboot`], /only a launcher of libnode/],
  ]) {
    const { exitCode, stderr } = await script('package', ...args);
    t.is(exitCode, 1);
    t.regex(stderr, message);
  }
});
