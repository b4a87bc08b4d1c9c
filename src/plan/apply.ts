import { complaintOf } from '../host/exec.ts';
import type { Host } from '../host/host.ts';
import type { InitSystem } from '../host/init-system.ts';
import { NodebootError } from '../support/errors.ts';
import type { Waiting } from '../support/waiting.ts';
import { type Change, type FileChange, isFileChange } from './changes.ts';
import { type Journal, backupPathOf } from './journal.ts';
import { sysctlPath } from './kernel.ts';

/** Makes changes that the journal already covers. */
export async function applyChanges(
  host: Host,
  journal: Journal,
  changes: Change[],
  waiting: Waiting,
): Promise<Change[]> {
  const done: Change[] = [];
  for (const batch of batchesOf(changes)) {
    waiting.signal.throwIfAborted();
    // Undo must not begin while a write is still under way, so a failure waits for its neighbours.
    const outcomes = await Promise.allSettled(batch.map((change) => applyChange(host, journal, change, waiting)));
    for (const outcome of outcomes) {
      if (outcome.status === 'rejected') throw outcome.reason;
      if (outcome.value) done.push(outcome.value);
    }
  }
  return done;
}

// Syncs that overlap share one flush of the disk. Credentials keep their order, so that the last one marks them whole.
function batchesOf(changes: Change[]): Change[][] {
  const overlaps = (change: Change | undefined): boolean => change?.action === 'write' && !change.secret;
  const batches: Change[][] = [];
  for (const change of changes) {
    const last = batches.at(-1);
    if (last && overlaps(last[0]) && overlaps(change)) last.push(change);
    else batches.push([change]);
  }
  return batches;
}

async function applyChange(
  host: Host,
  journal: Journal,
  change: Change,
  { reporter }: Waiting,
): Promise<Change | undefined> {
  reporter.debug(`${change.action} ${change.target}`);
  if (isFileChange(change)) {
    await changeFile(host, journal, change);
  } else if (change.action === 'make-folder') {
    await host.target.makeFolder(change.target, 0o755);
  } else if (change.action === 'load-module') {
    const result = await host.exec.run('modprobe', [change.target]);
    if (result.exitCode !== 0) {
      reporter.warn(`Cannot load the kernel module ${change.target}, which pods may need: ${complaintOf(result)}`);
      return undefined;
    }
  } else if (change.action === 'sysctl') {
    // Its module did not load, and that has been reported.
    if (!(await host.files.stat(sysctlPath(change.target)))) return undefined;
    await host.files.overwrite(sysctlPath(change.target), `${change.value}\n`);
  } else {
    await (await requireInitSystem(host))[change.action](change.target);
  }
  return change;
}

async function changeFile({ target: files }: Host, journal: Journal, change: FileChange): Promise<void> {
  const { target } = change;
  const existed = journal.entries.some((entry) => entry.kind === 'file' && entry.target === target && entry.existed);
  const backup = backupPathOf(journal, target);
  if (existed && !(await files.lstat(backup)) && (await files.lstat(target))) await files.duplicate(target, backup);

  if (change.action === 'write') await files.write(target, change.content, change.mode);
  else if (change.action === 'link') await files.link(target, change.to);
  else await files.remove(target);
}

export async function requireInitSystem(host: Host): Promise<InitSystem> {
  const initSystem = await host.initSystem();
  if (initSystem) return initSystem;
  throw new NodebootError('SERVICE_ERROR', 'Neither systemd nor OpenRC is running', 'Run this on the booted host.');
}
