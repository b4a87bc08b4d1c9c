import { join } from 'node:path';
import { complaintOf } from '../../host/exec.ts';
import { mountsBelow } from '../../host/mounts.ts';
import { NodebootError } from '../../support/errors.ts';
import { KUBELET_FOLDER } from '../../support/paths.ts';
import { shellWord } from '../../support/shell.ts';
import type { Run } from '../run.ts';
import { foldersToEmpty } from './files.ts';
import type { ResetSpec, Step } from './step.ts';

const UMOUNT_OPTIONS = { MNT_FORCE: '-f', MNT_DETACH: '-l' };

/** Unmounts the pods' volumes, then makes sure that nothing is mounted where files are about to be removed. */
export async function mountSteps(run: Run, spec: ResetSpec): Promise<Step[]> {
  const options = (spec.unmountFlags ?? []).map((flag) => UMOUNT_OPTIONS[flag]);
  const complaints = new Map<string, string>();
  const mounts = run.host.target.root === '/' ? await mountsIn(run, KUBELET_FOLDER) : [];
  const unmount = async (path: string): Promise<boolean> => {
    const result = await run.host.exec.run('umount', [...options, path]);
    if (result.exitCode !== 0) complaints.set(path, complaintOf(result));
    return result.exitCode === 0;
  };
  const verify = async (): Promise<false> => {
    const left = (await Promise.all(foldersToEmpty(spec).map((folder) => mountsIn(run, folder)))).flat();
    if (left.length === 0) return false;
    throw new NodebootError(
      'MOUNT_BUSY',
      left
        .map((path) => `${path} is still mounted${complaints.has(path) ? ` (${complaints.get(path)})` : ''}`)
        .join('\n'),
      `No file was removed. Find what uses it with 'fuser -vm', run: umount ${left.map(shellWord).join(' ')}\nThen reset again.`,
    );
  };
  return [
    ...mounts.map((path) => ({ action: 'unmount', target: path, perform: () => unmount(path) })),
    { action: 'verify', target: 'that no mount is in the way', perform: verify },
  ];
}

/** The folder itself may be a mount point: it is emptied, not removed. */
async function mountsIn({ host: { files, target } }: Run, folder: string): Promise<string[]> {
  const inside = await target.realPath(folder);
  const real = inside && (await files.realPath(join(target.root, inside)));
  return real
    ? mountsBelow((await files.read('/proc/self/mountinfo')) ?? '', real).filter((path) => path !== real)
    : [];
}
