// The play of examples/ansible, by the real Ansible and apt. The lab's own command stands in for ssh.
import { chmod, writeFile } from 'node:fs/promises';
import test from 'ava';
import { execa } from 'execa';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { inScratch, projectPath } from '../helpers/image.js';
import { LAB_NAME, removeHosts, startHost } from '../helpers/lab.js';
import { buildRelease } from '../helpers/release.js';
import { nodesOf } from '../helpers/rollout-lab.js';

test.after.always(removeHosts);

// Its last two arguments are the host and the command.
const SSH = `#!/bin/bash\nexec ${projectPath('scripts/lab/lab')} run "\${@: -2:1}" sh -c "\${@: -1}"\n`;
const INVENTORY = `[nodes]\ncp\nw1\n[admin]\nlaptop\n[all:vars]\nansible_become=false\nansible_python_interpreter=/usr/bin/python3\n`;

/** Installs a package, and offers an update of it that asks for a reboot as Debian's kernels do. */
const offerUpdate = (host) =>
  host.sh(`set -e; mkdir -p /srv/repo /srv/package/DEBIAN; cd /srv/repo
    build() {
      printf 'Package: kernel\\nVersion: %s\\nArchitecture: all\\nMaintainer: lab\\nDescription: lab\\n' $1 >../package/DEBIAN/control
      dpkg-deb -b ../package kernel.deb
    }
    build 1 && dpkg -i kernel.deb
    printf '#!/bin/sh\\ntouch /run/reboot-required\\n' | install /dev/stdin ../package/DEBIAN/postinst && build 2
    { cat ../package/DEBIAN/control; echo "Filename: ./kernel.deb"; echo "Size: $(stat -c %s kernel.deb)"
      echo "SHA256: $(sha256sum <kernel.deb | cut -c-64)"; } >Packages
    echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list`);

test('the play installs nodeboot, upgrades the packages, and reboots only the node that needs it', async (t) => {
  const { deb } = await buildRelease();
  const [cp, w1, laptop] = await Promise.all(['cp', 'w1', 'laptop'].map((name, index) => startHost(name, 10 + index)));
  await succeed(w1, `join ${argsOf((await succeed(cp, 'init --skip-phases addon/coredns')).joinCommand)} --wait ready`);
  await laptop.write('/root/admin.conf', await cp.read('/etc/kubernetes/admin.conf'), 0o600);
  for (const host of [cp, w1])
    await host.sh('rm -f /usr/local/bin/nodeboot /etc/apt/sources.list.d/*; : >/etc/apt/sources.list');
  await offerUpdate(w1);
  const bootIds = async () => (await nodesOf(cp)).map(({ status }) => status.nodeInfo.bootID);
  const before = await bootIds();

  await inScratch(async (folder) => {
    await execa('micromamba', ['create', '-qy', '-p', `${folder}/ansible`, '-c', 'conda-forge', 'ansible-core']);
    await execa('mmdebstrap', ['--quiet', '--variant=extract', '--include=python3-apt', 'trixie', `${folder}/apt`]);
    await execa('tar', ['-cf', `${folder}/apt.tar`, '-C', `${folder}/apt`, 'usr']);
    for (const host of [cp, w1]) await host.sh('tar --skip-old-files -x -C /', { inputFile: `${folder}/apt.tar` });
    await writeFile(`${folder}/inventory`, INVENTORY);
    await writeFile(`${folder}/ssh`, SSH);
    await chmod(`${folder}/ssh`, 0o755);
    const env = {
      ...{ LAB_NAME, LC_ALL: 'C.UTF-8', ANSIBLE_HOME: folder, ANSIBLE_PIPELINING: '1' },
      ...{ ANSIBLE_SSH_EXECUTABLE: `${folder}/ssh`, ANSIBLE_SSH_TRANSFER_METHOD: 'piped' },
    };
    const args = ['-i', `${folder}/inventory`, projectPath('examples/ansible/patch.yaml')];
    const play = async () =>
      (
        await execa(
          `${folder}/ansible/bin/ansible-playbook`,
          [...args, '-e', `nodeboot_deb=${deb} kubeconfig=/root/admin.conf`],
          { env },
        )
      ).stdout;
    t.regex(await play(), /^laptop +: ok=3 +changed=1 /m);
    t.regex(await play(), /^laptop +: ok=3 +changed=0 /m);
  });
  t.deepEqual(
    (await bootIds()).map((id, index) => id !== before[index]),
    [false, true],
  );
  await succeed(cp, 'status --cluster');
});
