// The package on older releases of Debian, and on a host whose /usr is read-only.
import { copyFile } from 'node:fs/promises';
import test from 'ava';
import { execa } from 'execa';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { inScratch, projectPath, startBareHost } from '../helpers/image.js';
import { softwareOf, untilKubeletIs } from '../helpers/install-lab.js';
import { removeHosts, runPod, serverLog, startMirror, startRegistry, untilReady } from '../helpers/lab.js';
import { buildRelease, installWith } from '../helpers/release.js';
import { NEW, OLD } from '../helpers/upgrade-lab.js';

let deb, install;

test.before(async () => {
  ({ deb } = await buildRelease());
  install = `--install --mirror ${await startMirror()}`;
});

test.after.always(removeHosts);

async function stockHost(name, octet, stock) {
  const host = await startBareHost(name, octet, { stock });
  await startRegistry(host);
  await installWith(host, 'dpkg -i', deb);
  return host;
}

test.serial(
  'with a read-only /usr, a control plane of Debian 13 and a worker of Debian 12 are made and upgraded',
  async (t) => {
    const [cp, w1] = [await stockHost('cp', 10, true), await stockHost('w1', 11, 'bookworm')];
    // The mirror's runc is Debian 13's, where upstream's is static.
    await inScratch(async (folder) => {
      await execa(projectPath('scripts/lab/unpack'), ['bookworm', folder, 'runc']);
      await copyFile(`${folder}/usr/sbin/runc`, await w1.path('/usr/sbin/runc'));
    });
    for (const host of [cp, w1]) await host.sh('mount --bind -o ro /usr /usr');
    const { joinCommand } = await succeed(cp, `init ${install} --kubernetes-version ${OLD}`);
    await cp.sh('mkdir /run/usr && mount --bind / /run/usr && ln -s /opt/bin/kubectl /run/usr/usr/local/bin/');
    await succeed(w1, `join ${argsOf(joinCommand)} ${install}`);
    await untilReady(cp, w1);
    await succeed(cp, `upgrade apply ${NEW} --yes ${install} --ignore-preflight-errors=NodeDrained`);
    await succeed(w1, `upgrade node ${install} --ignore-preflight-errors=NodeDrained`);
    await untilKubeletIs(cp, 'w1', NEW);
    t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');
    t.regex(await softwareOf(w1), /^\/opt\/bin\/kubelet \.\.\/nodeboot\/kubelet\/1\.34\.3\/kubelet$/m);
    await succeed(w1, 'reset --force --uninstall');
    t.notRegex(await softwareOf(w1), /kubelet\/|\/opt\/bin\//);
  },
);

// The lab's programs are Debian 13's and newer, also in the archive that is called static.
test.serial('Debian 11 asks for the static containerd, and stores no program that cannot start there', async (t) => {
  const host = await stockHost('old', 12, 'bullseye');
  const { json } = await host.nodeboot(`install --kubernetes-version ${NEW} ${install.replace('--install', '')}`);
  t.regex(json.error.message, /does not start: .*GLIBC_2\.3\d' not found/);
  t.regex(await serverLog('mirror'), /containerd-static-2\.3\.4/);
  t.notRegex(await softwareOf(host), /\/opt\/nodeboot/);
});
