// What a reset saves of a cluster before it removes a control plane's files.
import { dirname } from 'node:path';
import { takeBackup } from '../backup/backup.ts';
import { collectFiles } from '../backup/files.observe.ts';
import type { Config } from '../config/config.ts';
import { emptyResult } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { readSubject } from '../health/subject.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { PKI_FOLDER, RESET_BACKUPS_FOLDER } from '../support/paths.ts';

export interface Kept {
  /** The backup, or else the folder with the copies of the keys and manifests. */
  path: string;
  /** Where there is no sound backup: the ending that etcd's folders get, in place of being deleted. */
  suffix?: string;
}

/** Takes a backup. Without a sound one, or with `setsAside`, it copies the files, and etcd's data is to be set aside. */
export async function keepLastCopy(session: Session, config: Config, setsAside: boolean): Promise<Kept> {
  const { target } = session.host;
  const time = new Date().toISOString().replaceAll(/[-:]/g, '');
  const folder = `${RESET_BACKUPS_FOLDER}/reset-${time}`;
  const makeParent = (): Promise<unknown> => target.makeFolder(RESET_BACKUPS_FOLDER, 0o700);
  await session.perform([{ action: 'make-folder', target: RESET_BACKUPS_FOLDER, hidden: true, perform: makeParent }]);
  // No etcd runs for the files below another root.
  if (!setsAside && target.root === '/') {
    const path = `${folder}.tar`;
    const perform = (): Promise<{ sound: boolean } | false> => tryBackup(session, config, path);
    const [taken = { sound: true }] = await session.perform([{ action: 'write', target: path, perform }]);
    if (taken && taken.sound) return { path };
  }
  // A reset must work on a host whose records are damaged.
  const { certificatesDir = PKI_FOLDER } = (await readSubject(target).catch(() => undefined)) ?? {};
  const files = await collectFiles(session, certificatesDir);
  const copy = async (): Promise<void> => {
    for (const { path, content } of files) {
      await target.makeFolder(folder, 0o700);
      await target.makeFolder(dirname(folder + path), 0o700);
      await target.write(folder + path, content, 0o600);
    }
  };
  if (files.length > 0) await session.perform([{ action: 'write', target: folder, perform: copy }]);
  return { path: folder, suffix: `.before-${time}` };
}

async function tryBackup(session: Session, config: Config, path: string): Promise<{ sound: boolean } | false> {
  try {
    // The action lists the file in the result.
    const unlisted = { ...session, result: emptyResult() };
    return await takeBackup(unlisted, path, { cluster: config.documents.ClusterConfiguration });
  } catch (error) {
    if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
    session.reporter.warn(`No backup could be taken, so etcd's data and the keys are set aside. ${error.message}`);
    return false;
  }
}
