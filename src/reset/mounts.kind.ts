import { join } from 'node:path';
import type { Kind, Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { lastErrorLine } from '../host/exec.ts';
import { mountsBelow } from '../host/mounts.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { KUBELET_FOLDER } from '../support/paths.ts';
import { shellWord } from '../support/shell.ts';

/** The pods' volumes. A reset unmounts them, and makes sure that nothing is mounted in the folders that it empties. */
export interface Mounts extends Resource {
  folders: string[];
  flags: ('MNT_FORCE' | 'MNT_DETACH')[];
}

const UMOUNT_OPTIONS = { MNT_FORCE: '-f', MNT_DETACH: '-l' };

export const kind: Kind<Mounts> = {
  scope: 'file',
  async remove({ folders, flags }: Mounts, run) {
    const errors = new Map<string, string>();
    const mounts = run.host.target.root === '/' ? await mountsIn(run, KUBELET_FOLDER) : [];
    const unmount = async (path: string): Promise<boolean> => {
      const result = await run.host.exec.run('umount', [...flags.map((flag) => UMOUNT_OPTIONS[flag]), path]);
      if (result.exitCode !== 0) errors.set(path, ` (${lastErrorLine(result)})`);
      return result.exitCode === 0;
    };
    const verify = async (): Promise<void> => {
      const left = (await Promise.all(folders.map((folder) => mountsIn(run, folder)))).flat();
      if (left.length === 0) return;
      throw new NodebootError(
        'MOUNT_BUSY',
        left.map((path) => `${path} is still mounted${errors.get(path) ?? ''}`).join('\n'),
        `No file was removed. Find what uses it with 'fuser -vm', run: umount ${left.map(shellWord).join(' ')}\nThen reset again.`,
      );
    };
    return [
      ...mounts.map((path) => ({ action: 'unmount', target: path, perform: () => unmount(path) })),
      { action: 'verify', target: 'that no mount is in the way', perform: verify, hidden: true },
    ];
  },
};

/** The folder itself may be a mount point: it is emptied, not removed. */
async function mountsIn({ host: { files, target } }: Run, folder: string): Promise<string[]> {
  const inside = await target.realPath(folder);
  const real = inside && (await files.realPath(join(target.root, inside)));
  const mountInfo = (await files.read('/proc/self/mountinfo')) ?? '';
  return real ? mountsBelow(mountInfo, real).filter((path) => path !== real) : [];
}
