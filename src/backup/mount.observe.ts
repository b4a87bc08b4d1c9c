// A backup that is meant for other storage must not land on the disk below an empty mount point.
import * as z from 'zod/mini';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { findAbsentMount, readMountPoints } from '../host/mounts.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { STATE_FOLDER, isWithin } from '../support/paths.ts';

export const MOUNT_FILE = `${STATE_FOLDER}/backup-mount.json`;

/** backup-mount.json: the mount on which the daemon last found its folder of backups. */
const schema = z.object({ version: z.literal(1), folder: z.string(), mount: z.string() });
export type BackupMount = z.infer<typeof schema>;

const FORMAT: Format = { version: 1, schema: () => schema, hint: 'Remove it.' };

/** The error for a folder whose mount is not there: one that a boot should make, or that the daemon has seen. */
export async function findMountFault(files: Files, folder: string): Promise<NodebootError | undefined> {
  // This starts a mount that is made on first use.
  await files.list(folder);
  const known = await readStored<BackupMount>(files, MOUNT_FILE, FORMAT);
  const isInside = known && isWithin(folder, known.folder);
  const recorded = isInside && (await readMountPoints(files))?.includes(known.mount) === false && known.mount;
  const declared = await findAbsentMount(files, folder);
  if (!recorded && !declared) return undefined;
  const steps = [declared && 'take it out of /etc/fstab or disable its mount unit', recorded && `remove ${MOUNT_FILE}`];
  return new NodebootError(
    'FILE_ERROR',
    `${declared ?? recorded} is not mounted, so no backup is written to ${folder}`,
    `Mount it. If that storage is no longer in use, ${steps.filter(Boolean).join(', and ')}.`,
  );
}

export async function requireMount(files: Files, folder: string): Promise<void> {
  const fault = await findMountFault(files, folder);
  if (fault) throw fault;
}
