import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';

/** Makes Debian's OpenRC the host's service manager. systemd stays process 1, but no longer shows as booted. */
export async function switchToOpenRc(host) {
  const folder = await mkdtemp(join(tmpdir(), 'openrc-'));
  const download = () => execa('apt-get', ['download', 'openrc', 'librc1', 'libeinfo1'], { cwd: folder });
  await download().catch(() => execa('apt-get', ['update', '-qq']).then(download));
  for (const name of await readdir(folder)) {
    const { stdout: input } = await execa('dpkg-deb', ['--fsys-tarfile', join(folder, name)], {
      encoding: 'buffer',
      stripFinalNewline: false,
    });
    await host.sh('tar -x --keep-directory-symlink -C /', { input });
  }
  await rm(folder, { recursive: true });
  await host.sh(`sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/config.toml && systemctl restart containerd
    rmdir /run/systemd/system && mkdir -p /run/openrc /etc/runlevels/default && echo default > /run/openrc/softlevel
    echo 'rc_cgroup_mode=none' >> /etc/rc.conf && rc-update -u`);
}
