import { dirname } from 'node:path';
import { looksLikeBackup } from '../backup/format.ts';
import { writeBackup } from '../backup/write.ts';
import { askStatus, openSnapshot } from '../cluster/etcd-maintenance.ts';
import { listKnownMembers } from '../cluster/etcd.ts';
import type { Config } from '../config/config.ts';
import { requireArgument } from '../config/maintenance-options.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { readUnfinished } from '../engine/journal.ts';
import { withLock } from '../engine/lock.ts';
import { requireRoot } from '../engine/session.ts';
import { formatSize } from '../install/progress.ts';
import { observeBackup } from '../observe/backup.ts';
import { ownEtcd } from '../resources/cluster/etcd-client.ts';
import { RESOURCE_KINDS } from '../resources/kinds.ts';
import { type Context, type Result, type Run, recordChanges, runCommand } from '../run/run.ts';
import { NodebootError } from '../support/errors.ts';
import { TimedOut, withDeadline } from '../support/waiting.ts';
import { requireOutputFile } from './output-file.ts';

export interface BackupResult extends Result {
  file: string;
  /** In a dry run, about how many. */
  bytes: number;
  /** Those that it holds besides the snapshot. */
  files: string[];
}

/** Writes all that `restore` needs to make this control plane again, with the cluster's data as it is now. */
export function backup(config: Config, context: Context): Promise<BackupResult> {
  const { file: given, dryRun = false } = config.documents.NodebootConfiguration?.backup ?? {};
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    const file = requireArgument(given, 'file', 'backup /var/backups/cluster.tar');
    requireRoot(run);
    await requireOutputFile(run, file, 'backup', looksLikeBackup);
    const work = (): ReturnType<typeof takeBackup> => takeBackup(run, config, file, dryRun);
    // With the lock, no run is half way through the files.
    const taken = await (dryRun ? work() : withLock(run.host, run, work));
    recordChanges(run, [{ action: 'write', target: file }]);
    return { file, ...taken };
  });
}

async function takeBackup(
  run: Run,
  config: Config,
  file: string,
  dryRun: boolean,
): Promise<Pick<BackupResult, 'bytes' | 'files'>> {
  const { target } = run.host;
  if (await readUnfinished(target, RESOURCE_KINDS))
    run.reporter.warn("A run on this node is unfinished, so the backup's files may be a mix of old and new.");
  const contents = await observeBackup(run, config, () =>
    askEtcd(run, async (signal) => listKnownMembers(await ownEtcd(run), signal)),
  );
  const files = contents.files.map(({ path }) => path);
  const status =
    contents.index.record.cluster.etcd.local &&
    (await askEtcd(run, async (signal) => askStatus(await ownEtcd(run), signal)));
  if (!status)
    run.reporter.warn('The cluster has an external etcd, whose data is not in the backup. Back that up where it runs.');
  else if (!status.hasLeader)
    run.reporter.warn("This member of etcd has no leader, so its data may be behind the others'.");

  const needed = contents.files.reduce((sum, { content }) => sum + content.length + 1024, status?.dbBytes ?? 0);
  const free = (await target.freeBytes?.(dirname(file))) ?? Infinity;
  if (free < needed) {
    const message = `The backup needs ${formatSize(needed)} in ${dirname(file)}, and ${formatSize(free)} are free`;
    throw new NodebootError('FILE_ERROR', message, 'Free some space there, or name another folder.');
  }
  if (dryRun) return { bytes: needed, files };
  if (status) run.reporter.step(`Taking a snapshot of etcd (${formatSize(status.dbBytes)})`);
  await run
    .timed('backup', async () =>
      writeBackup(target, file, contents, status && (await openSnapshot(await ownEtcd(run), run.signal))),
    )
    .catch((error: Error) => Promise.reject(error instanceof TimedOut ? tooSlow() : error));
  return { bytes: (await target.stat(file))?.size ?? needed, files };
}

const tooSlow = (): Error =>
  new NodebootError(
    'ETCD_UNAVAILABLE',
    'At the deadline, the snapshot of etcd was not finished',
    'Allow more time with --timeout.',
  );

const ANSWERS_WITHIN_MS = 15_000;

function askEtcd<T>(run: Run, question: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withDeadline(run.signal, ANSWERS_WITHIN_MS, question).catch((error: unknown) => {
    if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
    const why = error instanceof TimedOut ? 'It does not answer' : error.message;
    throw new NodebootError(
      'ETCD_UNAVAILABLE',
      `This host's etcd gives no snapshot. ${why}`,
      "'nodeboot status' says why.",
    );
  });
}
