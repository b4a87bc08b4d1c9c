import { basename, dirname, join } from 'node:path';
import fs from 'fs-extra';
import { NodebootError } from '../support/errors.ts';
import { mountsBelow } from './mounts.observe.ts';

/** A mount in the tree is somebody's volume, and a recursive removal would empty it. */
export async function removeTree(path: string): Promise<void> {
  if (!fs.lstatSync(path, { throwIfNoEntry: false })) return;
  const real = join(await fs.realpath(dirname(path)), basename(path));
  const [mount] = mountsBelow(await fs.readFile('/proc/self/mountinfo', 'utf8'), real);
  if (mount) throw new NodebootError('MOUNT_BUSY', `${mount} is a mount point`, 'Unmount it, then try again.');
  await fs.remove(real);
}
