// What a reset saves of a cluster before it removes a control plane's files.
import { dirname } from 'node:path';
import { collectFiles } from '../backup/files.observe.ts';
import type { Config } from '../config/config.ts';
import type { Mode } from '../engine/mode.ts';
import { perform } from '../engine/actions.ts';
import { readSubject } from '../health/subject.observe.ts';
import { type Run, recordChanges } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { PKI_FOLDER, RESET_BACKUPS_FOLDER } from '../support/paths.ts';
import { takeBackup } from '../backup/backup.ts';

export interface Kept {
  /** The backup, or else the folder with the copies of the keys and manifests. */
  path: string;
  /** Where there is no sound backup: the ending that etcd's folders get, in place of being deleted. */
  suffix?: string;
}

/** Takes a backup. Without a sound one, or with `setsAside`, it copies the files, and etcd's data is to be set aside. */
export async function keepLastCopy(run: Run, config: Config, mode: Mode, setsAside: boolean): Promise<Kept> {
  const { target } = run.host;
  const time = new Date().toISOString().replaceAll(/[-:]/g, '');
  const folder = `${RESET_BACKUPS_FOLDER}/reset-${time}`;
  if (!mode.dryRun) await target.makeFolder(RESET_BACKUPS_FOLDER, 0o700);
  if (!setsAside && !mode.filesOnly) {
    const path = `${folder}.tar`;
    const { sound } = mode.dryRun ? { sound: true } : await takeBackup(run, config, path).catch(withoutBackup(run));
    if (sound !== undefined) recordChanges(run, [{ action: 'write', target: path }]);
    if (sound) return { path };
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

const withoutBackup =
  ({ reporter }: Run) =>
  (error: unknown): { sound?: boolean } => {
    if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
    reporter.warn(`No backup could be taken, so etcd's data and the keys are set aside. ${error.message}`);
    return {};
  };
