// The life of the .rpm under the real rpm and systemd. The upgrade also moves to the newest long-term Node.js.
import { readFile } from 'node:fs/promises';
import test from 'ava';
import { execa } from 'execa';
import { inScratch, startBareHost } from '../helpers/image.js';
import { eventually, removeHosts } from '../helpers/lab.js';
import { buildRelease, installWith } from '../helpers/release.js';

const WANTED = '/etc/systemd/system/multi-user.target.wants/nodeboot.service';
const QUIET = { exitCode: 0, stdout: '', stderr: '' };
let host, first, second;

// A Debian host's rpm knows of no installed file, so this package tells it of the libraries that are really there.
const BASE_SPEC = `Name: base
Version: 1
Release: 1
Summary: base
License: MIT
Provides: /bin/sh rtld(GNU_HASH) %(cd /usr/lib/*-linux-gnu && /usr/lib/rpm/elfdeps --provides ld-linux* lib[cm].so.6 libdl.so.2 librt.so.1 libpthread.so.0 libgcc_s.so.1 libstdc++.so.6 | xargs)
%description
%files
`;

async function installRpm() {
  await inScratch(async (folder) => {
    await execa('mmdebstrap', ['--quiet', '--variant=extract', '--include=rpm', 'trixie', `${folder}/rpm`]);
    await execa('tar', ['-cf', await host.path('/root/rpm.tar'), '-C', `${folder}/rpm`, 'usr']);
  });
  await host.write('/root/base.spec', BASE_SPEC);
  await host.sh('tar --skip-old-files -xf /root/rpm.tar -C / && ldconfig');
  await host.sh('rpmbuild -bb /root/base.spec && rpm -i /root/rpmbuild/RPMS/*/base-*.rpm');
}

const rpm = (action, file) => installWith(host, `rpm ${action}`, file);
const query = async (file, ...args) => (await execa('rpm', ['-qp', ...args, file])).stdout.split('\n');
const daemon = (property) => host.sh(`systemctl show -P ${property} nodeboot`);
const states = async () => (await host.attempt('systemctl is-enabled nodeboot; systemctl is-active nodeboot')).stdout;

test.before(async () => {
  first = await buildRelease('--node', process.execPath);
  second = await buildRelease('--lts', '--revision', '2');
  host = await startBareHost('w1', 11, { images: [] });
  await installRpm();
});

test.after.always(removeHosts);

test('it holds what the .deb does, and asks no more of rpm and glibc than RHEL 8 has', async (t) => {
  for (const { deb, rpm: file } of [first, second]) {
    const { stdout } = await execa('dpkg-deb', ['--contents', deb]);
    const ofDeb = [...stdout.matchAll(/^([-l]\S+) .*? \.(\/\S+)/gm)].map(([, mode, path]) => `${mode} ${path}`);
    const ofRpm = (await query(file, '--qf', '[%{FILEMODES:perms} %{FILENAMES}\n]'))
      .filter((line) => !line.startsWith('d'))
      .map((line) => line.replace('licenses/nodeboot/LICENSES', 'doc/nodeboot/copyright'));
    t.deepEqual(ofRpm.sort(), ofDeb.sort());

    const needs = await query(file, '--requires');
    const features = needs.flatMap((line) => /^rpmlib\((\w+)/.exec(line)?.[1] ?? []);
    t.deepEqual(features, ['CompressedFileNames', 'FileDigests', 'PayloadFilesHavePrefix']);
    t.deepEqual(await query(file, '--qf', '%{PAYLOADCOMPRESSOR}'), ['gzip']);
    t.true(Math.max(...needs.map((line) => Number(/GLIBC_2\.(\d+)/.exec(line)?.[1] ?? 0))) <= 28);
    t.notRegex((await query(file, '--provides')).join(), /\.so/);
  }
});

test('it installs the executable unchanged, with its licences, and starts nothing', async (t) => {
  t.like(await rpm('-i', first.rpm), QUIET);
  t.like(await host.attempt('rpm -V nodeboot'), QUIET);
  await t.notThrowsAsync(execa('cmp', [`${first.folder}/nodeboot`, await host.path('/usr/bin/nodeboot')]));
  t.is((await host.nodeboot('version')).json.nodejs.version, process.versions.node);
  const licences = await host.read(await host.sh('rpm -q --licensefiles nodeboot'));
  t.is(licences, await readFile(`${first.folder}/LICENSES`, 'utf8'));
  t.regex(licences, /==== Node\.js [\d.]+ \(MIT\) ====\n\nNode\.js is licensed/);
  t.is(await states(), 'disabled\ninactive');
});

test('an upgrade restarts a running daemon on the new executable, and leaves it enabled', async (t) => {
  await host.sh('systemctl enable --now nodeboot');
  const before = await daemon('MainPID');
  t.like(await rpm('-U', second.rpm), QUIET);
  await eventually('a restart', async () => ![before, '0'].includes(await daemon('MainPID')));
  await eventually('the daemon', async () => (await daemon('ActiveState')) === 'active');
  t.is(await states(), 'enabled\nactive');
  t.is(await host.sh(`readlink /proc/${await daemon('MainPID')}/exe`), '/usr/lib/nodeboot/bin/nodeboot');
  t.is(await host.sh('rpm -q --qf "%{RELEASE} " nodeboot'), '2 ');
  t.like(await host.attempt('rpm -V nodeboot'), QUIET);
});

test('removal stops and disables the daemon, and leaves the config', async (t) => {
  await host.write('/etc/nodeboot/kept', 'kept');
  t.like(await host.attempt('rpm -e nodeboot'), QUIET);
  t.deepEqual([await daemon('ActiveState'), await daemon('LoadState')], ['inactive', 'not-found']);
  t.is(await host.sh(`find /usr -name 'nodeboot*'; find /etc -path ${WANTED}`), '');
  t.is(await host.read('/etc/nodeboot/kept'), 'kept');
});

test('a change of version leaves a stopped daemon stopped, and no libraries behind', async (t) => {
  t.like(await rpm('-i', second.rpm), QUIET);
  t.like(await rpm('-U --oldpackage', first.rpm), QUIET);
  t.is(await states(), 'disabled\ninactive');
  t.is(await host.sh('find /usr/lib -name nodeboot'), '');
  t.like(await host.attempt('rpm -V nodeboot'), QUIET);
});
