import { writeFileSync } from 'node:fs';
import test from 'ava';
import { interrupt, said, succeed } from '../helpers/control-plane-lab.js';
import { makeBundle, pinnedImages, softwareOf, untilKubeletIs } from '../helpers/install-lab.js';
import {
  publish,
  removeHosts,
  runPod,
  serverLog,
  startHost,
  startMirror,
  startProxy,
  untilReady,
} from '../helpers/lab.js';
import { makeTree } from '../helpers/tree.js';
import { APPLY, NEW, OLD, allAt, settledVersionsOf, startWorkload } from '../helpers/upgrade-lab.js';

test.beforeEach(async (t) => {
  await removeHosts();
  t.context.mirror = await startMirror();
  t.context.install = `install --kubernetes-version ${NEW} --mirror ${t.context.mirror}`;
});
test.after.always(removeHosts);

test('bad input gets its own error, and leaves a stock host as it was', async (t) => {
  const { install, mirror } = t.context;
  const host = await startHost('w1', 11, { stock: true });
  const bundle = await makeBundle(host, mirror, NEW);
  await host.sh(
    `head -c 200M /var/tmp/${NEW}.tar >/var/tmp/cut.tar; sed '0,/"arch": "amd64"/s//"arch": "arm64"/' /var/tmp/${NEW}.tar >/var/tmp/arm.tar`,
  );
  const assertRefused = async (line, code, message) => {
    const before = await softwareOf(host);
    const { json } = await host.nodeboot(line);
    t.like(json, { changed: false, error: { code } });
    t.regex(json.error.message, message);
    t.is(await softwareOf(host), before);
  };

  await assertRefused(install.replace(NEW, '1.34.99'), 'DOWNLOAD_NOT_FOUND', /1\.34\.99 for amd64 was not found/);
  await assertRefused('install --bundle /var/tmp/arm.tar', 'BUNDLE_UNFIT', /is for arm64, and this host is amd64/);
  await assertRefused('install --bundle /var/tmp/cut.tar', 'DOWNLOAD_INVALID', /is cut off/);
  await assertRefused(`install ${bundle.replace(/\w{64}/, 'a'.repeat(64))}`, 'CHECKSUM_MISMATCH', /--bundle-sha256/);

  await host.sh('mount -t tmpfs -o size=100m small /opt');
  await assertRefused(install, 'INSTALL_BLOCKED', /needs over .* which has 100 MiB free/);
  // This passes the check before the download, and is too small for the programs.
  await host.sh('mount -o remount,size=215m /opt');
  await assertRefused(install, 'FILE_ERROR', /the disk is full/);
  await assertRefused(`install ${bundle}`, 'FILE_ERROR', /the disk is full/);
  await host.sh('umount /opt');

  await host.write('/etc/containerd/config.toml', 'version = [');
  await assertRefused(install, 'SERVICE_ERROR', /^containerd exited: .*TOML/i);
  await host.write('/etc/containerd/config.toml', 'version = 3\n');
  await assertRefused(`install ${bundle}`, 'BUNDLE_UNFIT', /every pod with registry\.k8s\.io\/pause:3\.10, which/);
  await host.sh('rm /etc/containerd/config.toml');

  const wrong = `${makeTree(t)}/sha256`;
  writeFileSync(wrong, 'a'.repeat(64));
  await publish(`dl.k8s.io/release/v${NEW}/bin/linux/amd64/kubelet.sha256`, wrong);
  await assertRefused(install, 'CHECKSUM_MISMATCH', /kubelet has the SHA-256 checksum/);
  t.is((await host.attempt('pgrep containerd')).stdout, '');
});

test('through a proxy, an install outlives a kill and a broken connection, shows its progress, and lasts through a reboot', async (t) => {
  const host = await startHost('w1', 11, { stock: true });
  await host.throttle('400mbit');
  t.is((await interrupt(host, t.context.install, '[ -n "$(find /opt/nodeboot -size +5M)" ]')).exitCode, 137);

  const proxied = `http_proxy=${await startProxy()} TERM=xterm script -qec 'nodeboot ${t.context.install}' /dev/null`;
  const reset =
    'iptables -I INPUT -p tcp --sport 3128 -j REJECT --reject-with tcp-reset; iptables -I OUTPUT -p tcp --dport 3128 -j REJECT --reject-with tcp-reset';
  const shown = await host.sh(
    `${proxied} >/run/progress & until ${said('MiB downloaded.*##')}; do sleep 0.05; done; ${reset}; sleep 1; iptables -F; wait $! && cat /run/progress`,
  );
  t.regex(shown, /MiB downloaded \[#+ +\] \d+\/\d+[^]*Trying again: [^]*This host has/);
  t.regex(await serverLog('mirror'), /^10\.77\.0\.1 .* 206 .*range=bytes=[1-9]/m);
  t.is(await host.sh('ls -A /opt/nodeboot | xargs'), 'containerd kubectl kubelet runc');

  await host.reboot();
  t.regex(
    await host.sh('ctr version >/dev/null && cat /proc/$(pgrep -x containerd)/environ'),
    /HTTP_PROXY=http:\/\/10\.77\.0\.1:3128\0/,
  );
});

test("a package's containerd is kept and never replaced, and gets a config where it has none", async (t) => {
  const cp = await startHost('cp', 10);
  const { error } = (await cp.nodeboot(`${t.context.install} --containerd-version 2.3.4`)).json;
  t.regex(
    error.message,
    /^\/usr\/bin\/containerd, of the package containerd, is 1\.7\.\d+, and containerd 2\.3\.4 is needed$/,
  );

  await cp.sh('rm /etc/containerd/config.toml');
  await succeed(cp, `init --install --mirror ${t.context.mirror} --wait ready`);
  t.regex(await cp.read('/etc/containerd/config.toml'), /^version = 2$/m);
  t.is(await runPod(cp, 'cp', 'echo hello'), 'hello');
  t.notRegex(await serverLog('mirror'), /containerd|runc|dl\.k8s\.io/);
});

test('with no network, a control plane goes up a minor version and back with its kubelet and containerd, and its pod runs on', async (t) => {
  const cp = await startHost('cp', 10, { stock: true });
  const older = await makeBundle(cp, t.context.mirror, `${OLD} --containerd-version 2.1.9`, 'older.tar');
  const newer = await makeBundle(cp, t.context.mirror, NEW);
  await cp.isolate();
  await succeed(cp, `init ${older} --wait ready`);
  const assertKept = await startWorkload(cp);
  const runtime = () => cp.sh('readlink /proc/$(systemctl show -P MainPID containerd)/exe');

  await succeed(cp, `${APPLY} ${newer} --containerd-version 2.3.4`);
  await untilKubeletIs(cp, 'cp', NEW);
  t.deepEqual(
    [await settledVersionsOf(cp), await runtime()],
    [allAt(NEW), '/opt/nodeboot/containerd/2.3.4/containerd'],
  );
  t.true((await pinnedImages(cp)).includes(`registry.k8s.io/kube-proxy:v${NEW}`));
  await assertKept(t);

  await succeed(cp, 'rollback --yes --ignore-preflight-errors NodeDrained');
  await untilKubeletIs(cp, 'cp', OLD);
  t.deepEqual(
    [await settledVersionsOf(cp), await runtime()],
    [allAt(OLD), '/opt/nodeboot/containerd/2.1.9/containerd'],
  );
  await assertKept(t);

  await cp.reboot();
  await untilReady(cp, cp);
  t.is(await runPod(cp, 'cp', 'echo hello'), 'hello');
});
