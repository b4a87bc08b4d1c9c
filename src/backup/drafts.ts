// A backup is written to a hidden file beside its place. One that is killed leaves that, with the cluster's keys in it.
import { dirname } from 'node:path';
import { type Files, draftPathOf } from '../host/files.ts';
import { NodebootError } from '../support/errors.ts';
import type { BackupContents } from './write.apply.ts';
import { peekIndex } from './same-cluster.observe.ts';

// Long enough for a file server whose clock is somewhat off.
const ABANDONED_AFTER_MS = 6 * 3_600_000;

/** The caller holds this host's lock, so no draft of this node is in use. Another node's is, until it has lain still for hours. */
export async function removeDrafts(files: Files, file: string, own: BackupContents['index']): Promise<void> {
  const folder = dirname(file);
  for (const name of (await files.list(folder)).filter((item) => /^\..+\.nodeboot-new$/.test(item))) {
    const path = `${folder.replace(/\/$/, '')}/${name}`;
    const index = await peekIndex(files, path);
    const found = await files.lstat(path);
    // An empty one holds no key, and may be any command's.
    const isEmpty = found?.type === 'file' && found.size === 0;
    if (!found || !(index ?? isEmpty)) continue;
    const isOwn = index
      ? writerOf(index) === writerOf(own)
      : name.replace(/-\d{8}T\d{6}Z\.tar\.nodeboot-new$/, '') === `.${own.state.nodeName}`;
    if (isOwn || Date.now() - found.modifiedAt > ABANDONED_AFTER_MS) await files.remove(path);
    else if (index && path === draftPathOf(file))
      throw new NodebootError(
        'LOCKED',
        `The node ${index.state.nodeName} is writing ${file}`,
        `Give each node's backup a name of its own. If that backup was killed, remove ${path}.`,
      );
  }
}

const writerOf = ({ hostname, address, state }: BackupContents['index']): string =>
  `${hostname} ${address} ${state.nodeName}`;
