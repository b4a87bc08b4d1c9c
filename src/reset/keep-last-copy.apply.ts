// What a reset saves of a cluster before it removes a control plane's files.
import { dirname } from 'node:path';
import { takeBackup } from '../backup/backup.ts';
import { collectFiles } from '../backup/files.observe.ts';
import type { Config } from '../config/config.ts';
import { perform } from '../engine/actions.ts';
import type { Mode } from '../engine/mode.ts';
import { type Run, emptyResult } from '../engine/run.ts';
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
export async function keepLastCopy(run: Run, mode: Mode, config: Config, setsAside: boolean): Promise<Kept> {
  const { target } = run.host;
  const time = new Date().toISOString().replaceAll(/[-:]/g, '');
  const folder = `${RESET_BACKUPS_FOLDER}/reset-${time}`;
  const makeParent = (): Promise<unknown> => target.makeFolder(RESET_BACKUPS_FOLDER, 0o700);
  await perform(run, mode, [
    { action: 'make-folder', target: RESET_BACKUPS_FOLDER, hidden: true, perform: makeParent },
  ]);
  // No etcd runs for the files below another root.
  if (!setsAside && target.root === '/') {
    const path = `${folder}.tar`;
    const backUp = (): Promise<{ sound: boolean } | false> => tryBackup(run, config, path);
    const [taken = { sound: true }] = await perform(run, mode, [{ action: 'write', target: path, perform: backUp }]);
    if (taken && taken.sound) return { path };
  }
  // A reset must work on a host whose records are damaged.
  const { certificatesDir = PKI_FOLDER } = (await readSubject(target).catch(() => undefined)) ?? {};
  const files = await collectFiles(run, certificatesDir);
  const copy = async (): Promise<void> => {
    for (const { path, content } of files) {
      await target.makeFolder(folder, 0o700);
      await target.makeFolder(dirname(folder + path), 0o700);
      await target.write(folder + path, content, 0o600);
    }
  };
  if (files.length > 0) await perform(run, mode, [{ action: 'write', target: folder, perform: copy }]);
  return { path: folder, suffix: `.before-${time}` };
}

async function tryBackup(run: Run, config: Config, path: string): Promise<{ sound: boolean } | false> {
  try {
    // The action lists the file in the result.
    const unlisted = { ...run, result: emptyResult() };
    return await takeBackup(unlisted, path, { cluster: config.documents.ClusterConfiguration });
  } catch (error) {
    if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
    run.reporter.warn(
      `No backup could be taken, so etcd's data and the keys are set aside. ${error.message}`,
      'BACKUP_INCOMPLETE',
    );
    return false;
  }
}
