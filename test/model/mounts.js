// A control plane has etcd's folder and its backups on disks of their own, which may fail to mount at a boot.
import { mkdirSync, renameSync, rmSync } from 'node:fs';

export const DISKS = { etcd: '/var/lib/etcd', backups: '/var/backups' };

/** Where a disk's files are kept while it is not mounted. No snapshot of a host looks below /run. */
export const unmountedPath = (disk) => `/run/unmounted/${disk}`;

export function addDisks(host) {
  const fstab = Object.entries(DISKS).map(([disk, path]) => `LABEL=${disk} ${path} ext4 defaults,nofail 0 2\n`);
  host.write({
    '/etc/fstab': fstab.join(''),
    [`${DISKS.etcd}/`]: '',
    [`${DISKS.backups}/`]: '',
    '/run/unmounted/': '',
  });
  writeMountTable(host);
}

/** Mounts every disk but `missing`. What was written to a bare mount point is then out of sight, as on a real host. */
export function mountAllBut(host, missing) {
  const { root, missingDisk } = host;
  if (missingDisk) {
    rmSync(root + DISKS[missingDisk], { recursive: true, force: true });
    renameSync(root + unmountedPath(missingDisk), root + DISKS[missingDisk]);
  }
  if (missing) {
    renameSync(root + DISKS[missing], root + unmountedPath(missing));
    mkdirSync(root + DISKS[missing]);
  }
  host.missingDisk = missing;
  writeMountTable(host);
}

function writeMountTable(host) {
  const lines = Object.entries(DISKS).map(([disk, path], at) =>
    disk === host.missingDisk ? '' : `${31 + at} 30 8:${17 + at} / ${path} rw,relatime - ext4 /dev/sdb${at + 1} rw\n`,
  );
  host.write({ '/proc/self/mountinfo': `30 1 8:1 / / rw,relatime - ext4 /dev/sda1 rw\n${lines.join('')}` });
}

/** Whether systemd would refuse to start the kubelet, because its unit requires the disk that is missing. */
export function lacksRequiredMount(host) {
  if (!host.missingDisk) return false;
  const units = Object.entries(host.tree()).filter(([path]) => path.startsWith('/etc/systemd/system/kubelet.service'));
  return units
    .flatMap(([, text]) => [...text.matchAll(/^RequiresMountsFor=(.*)/gm)].flatMap(([, paths]) => paths.split(' ')))
    .some((path) => `${path.replaceAll('"', '')}/`.startsWith(`${DISKS[host.missingDisk]}/`));
}
