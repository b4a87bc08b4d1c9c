// Which files a new backup may replace or remove. Only a sound backup of the same cluster may replace a backup.
import { dirname, resolve } from 'node:path';
import { type Files, draftPathOf } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { NodebootError } from '../support/errors.ts';
import type { ClusterOfBackup } from './format.ts';
import type { BackupLabel } from './label.ts';
import { peekLabel } from './peek.observe.ts';

export async function requireReplaceable(host: Host, file: string, own: BackupLabel): Promise<void> {
  if (!(await host.target.stat(file))?.size) return;
  const refuse = (why: string): Error =>
    new NodebootError('FILE_ERROR', `${file} is not replaced: ${why}`, 'Name a file that does not exist yet.');
  const label = await peekLabel(host.target, file);
  if (!label) throw refuse('it is damaged or from a newer nodeboot, and may be the last backup of another cluster');
  if (!mayBeOf(own, label)) throw refuse(`it is a backup of another cluster, from ${label.createdAt}`);
  if (own.doubts?.length) throw refuse(`the new backup would be doubtful. ${own.doubts.join('. ')}`);
  if (label.keys && !own.keys) throw refuse('it is encrypted, and without --encrypt-to the new backup would not be');
  if (!(await isSurelyOf(host, own, file, label)))
    throw refuse(`it is a backup from ${label.createdAt}, and nothing shows that it is of this cluster`);
}

/** Whether nothing in its label says that it is another cluster's. */
export function mayBeOf(cluster: ClusterOfBackup, label: BackupLabel): boolean {
  if (cluster.clusterId && label.clusterId) return cluster.clusterId === label.clusterId;
  return !!label.caPins?.some((pin) => cluster.caPins?.includes(pin));
}

/** Two clusters may have one CA, so a backup that does not name its cluster must have the ID in its snapshot. */
export async function isSurelyOf(
  host: Host,
  cluster: ClusterOfBackup,
  path: string,
  label: BackupLabel,
): Promise<boolean> {
  if (label.clusterId) return label.clusterId === cluster.clusterId;
  if (!mayBeOf(cluster, label)) return false;
  if (!cluster.clusterId || !label.hasSnapshot) return true;
  const search = ['-aqF', cluster.clusterId, resolve(host.target.root, `.${path}`)];
  return (await host.exec.run('grep', search, { timeoutMs: 600_000 })).exitCode === 0;
}

// Long enough for a file server whose clock is somewhat off.
const ABANDONED_AFTER_MS = 6 * 3_600_000;

/** The hidden file that a backup is written to. A killed backup leaves it, with the cluster's keys in it. */
export interface Draft {
  path: string;
  size: number;
}

/**
 * The drafts beside `file` that are no longer in use. The caller holds this host's lock, so that is all of this node's.
 * Another node's draft is in use until it has not changed for hours.
 */
export async function findAbandonedDrafts(files: Files, file: string, own: BackupLabel): Promise<Draft[]> {
  const folder = dirname(file);
  const drafts: Draft[] = [];
  for (const name of (await files.list(folder)).filter((item) => /^\..+\.nodeboot-new$/.test(item))) {
    const path = `${folder.replace(/\/$/, '')}/${name}`;
    const label = await peekLabel(files, path);
    const found = await files.lstat(path);
    // An empty one holds no key, and may be any command's.
    const isEmpty = found?.type === 'file' && found.size === 0;
    if (!found || !(label ?? isEmpty)) continue;
    const isOwn = label
      ? label.writer === own.writer
      : name.replace(/-\d{8}T\d{6}Z(\.doubtful)?\.tar(\.age)?\.nodeboot-new$/, '') === `.${own.nodeName}`;
    if (isOwn || Date.now() - found.modifiedAt > ABANDONED_AFTER_MS) drafts.push({ path, size: found.size });
    else if (label && path === draftPathOf(file))
      throw new NodebootError(
        'LOCKED',
        `The node ${label.nodeName} is writing ${file}`,
        `Give each node's backup a name of its own. If that backup was killed, remove ${path}.`,
      );
  }
  return drafts;
}
