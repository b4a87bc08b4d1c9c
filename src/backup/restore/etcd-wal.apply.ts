// etcd's write-ahead log in a restore, where --wal-dir gives it a folder of its own. Each step can be repeated after a kill.
import { basename, dirname } from 'node:path';
import type { Files } from '../../host/files.ts';
import { workOf } from '../../state/restored.ts';

export interface OwnLog {
  walDir: string;
  /** There was a log before the restore. */
  hadLog: boolean;
}

/** The old log is kept beside the new one, with the same ending as the old data. */
export const keptLogOf = (walDir: string, keptAt: string): string => walDir + basename(keptAt).slice('member'.length);

/** Moves the log that the restored data came with to where etcd looks for it, which may be on another disk. */
export async function placeLog(files: Files, dataDir: string, keptAt: string, { walDir }: OwnLog): Promise<void> {
  const made = `${dataDir}/member/wal`;
  const draft = draftOf(walDir);
  const kept = keptLogOf(walDir, keptAt);
  if (!(await files.lstat(made))) return;
  await files.removeTree(draft);
  await files.makeFolder(draft, 0o700);
  for (const name of await files.list(made))
    await files.writeStream(`${draft}/${name}`, files.readStream(`${made}/${name}`), 0o600);
  if (await files.lstat(kept)) await files.removeTree(walDir);
  else if (await files.lstat(walDir)) await files.rename(walDir, kept);
  await files.rename(draft, walDir);
  await files.rename(made, workOf(dataDir));
  await files.removeTree(workOf(dataDir));
}

export async function putLogBack(files: Files, keptAt: string, { walDir, hadLog }: OwnLog): Promise<void> {
  const kept = keptLogOf(walDir, keptAt);
  const isKept = await files.lstat(kept);
  await files.removeTree(draftOf(walDir));
  if (isKept || !hadLog) await files.removeTree(walDir);
  if (isKept) await files.rename(kept, walDir);
}

const draftOf = (walDir: string): string => `${dirname(walDir)}/.${basename(walDir)}.nodeboot-restore`;
