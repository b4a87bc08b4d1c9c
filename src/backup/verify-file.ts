import type { Run } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { TimedOut } from '../support/waiting.ts';
import { looksLikeBackup } from './format.ts';
import { type Backup, readBackup } from './read.observe.ts';
import { type BareSnapshot, readSnapshot } from './snapshot.ts';

/** Reads all of a backup or of a snapshot of etcd, and throws unless it is whole. */
export async function verifyFile(run: Run, path: string): Promise<Backup | BareSnapshot> {
  const { target } = run.host;
  if (!(await target.stat(path)))
    throw new NodebootError('USAGE', `${path} does not exist`, "Name a file that 'nodeboot backup' wrote.");
  const read = (await looksLikeBackup(target, path)) ? readBackup : readSnapshot;
  try {
    return await run.timed<Backup | BareSnapshot>('verify', () => read(target, path, run.signal));
  } catch (error) {
    if (!(error instanceof TimedOut)) throw error;
    throw new NodebootError(
      'FILE_ERROR',
      `At the deadline, ${path} was not read yet`,
      'Allow more time with --timeout.',
    );
  }
}
