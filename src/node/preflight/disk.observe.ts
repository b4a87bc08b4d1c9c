import type { DiskUsage, Files } from '../../host/files.ts';
import { evictionThreshold } from '../../kubelet/eviction.ts';
import type { Flag } from '../../kubelet/flag.ts';
import type { Fields } from '../../support/data.ts';
import { type Finding, fail, pass, warn } from '../../support/findings.ts';
import { KUBELET_FOLDER, KUBERNETES_FOLDER, STATE_FOLDER } from '../../support/paths.ts';
import type { CheckContext } from '../inputs.ts';

export const DISK_CHECK = 'Disk';
export const NODE_FOLDERS = [KUBELET_FOLDER, KUBERNETES_FOLDER, STATE_FOLDER];

// Those of containerd, CRI-O and Docker, unless they are configured otherwise.
const IMAGE_FOLDERS = ['/var/lib/containerd', '/var/lib/containers/storage', '/var/lib/docker'];

export async function checkDisk({ host, flags, config }: CheckContext): Promise<Finding[]> {
  const unwritable = await findUnwritable(host.files, NODE_FOLDERS);
  const findings = unwritable.length > 0 ? unwritable : await findDiskPressure(host.files, flags, config);
  return findings.length > 0 ? findings : [pass(DISK_CHECK, "The node's folders can be written")];
}

export async function findUnwritable(files: Files, folders: string[]): Promise<Finding[]> {
  const states = await Promise.all(folders.map((folder) => files.diskState(folder)));
  return folders.flatMap((folder, index) => {
    if (states[index] === 'full')
      return [fail(DISK_CHECK, `The disk that holds ${folder} is full`, freeSpaceHint(folder))];
    if (states[index] !== 'read-only') return [];
    return [fail(DISK_CHECK, `${folder} is on a read-only file system`, 'Mount it read-write.')];
  });
}

/** A warning if a disk has so little room that the kubelet evicts pods, and starts none. */
export async function findDiskPressure(files: Files, flags: Flag[], config: Fields): Promise<Finding[]> {
  const found = await Promise.all(IMAGE_FOLDERS.map((folder) => files.stat(folder).catch(() => undefined)));
  const ofImages = IMAGE_FOLDERS.filter((_, index) => found[index]).map((folder) => [folder, 'imagefs'] as const);
  for (const [folder, disk] of [[KUBELET_FOLDER, 'nodefs'] as const, ...ofImages]) {
    const usage = await files.diskUsage(folder);
    for (const [unit, signal] of Object.entries({ bytes: `${disk}.available`, inodes: `${disk}.inodesFree` })) {
      const { free, total } = usage[unit as keyof DiskUsage];
      const { text, least } = evictionThreshold(signal, total, flags, config);
      if (total === 0 || !(free < least)) continue;
      const state = unit === 'bytes' ? `is ${percentUsed(free, total)} % full` : `has only ${free} inodes left`;
      const message = `The disk that holds ${folder} ${state}, and the kubelet evicts pods at ${signal}<${text}`;
      return [warn(DISK_CHECK, message, freeSpaceHint(folder))];
    }
  }
  return [];
}

const percentUsed = (free: number, total: number): number => Math.round(100 * (1 - free / total));

export const freeSpaceHint = (folder: string): string =>
  `Free some space there: 'df -h ${folder}' and 'df -i ${folder}' show what is short.`;
