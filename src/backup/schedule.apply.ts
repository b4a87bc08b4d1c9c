import { withHostLock } from '../engine/lock.ts';
import { type Run, recordChanges, runCommand } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import { findMountOf } from '../host/mounts.observe.ts';
import { stateText } from '../state/state.ts';
import { NodebootError } from '../support/errors.ts';
import { takeBackup } from './backup.ts';
import { type BackupMount, MOUNT_FILE, requireMount } from './mount.observe.ts';
import { isSurelyOf } from './replace.observe.ts';
import * as scheduled from './schedule.observe.ts';

const KEPT = 7;
const TIMEOUT_MS = 30 * 60_000;

/** Gives the time at which the next is due. An old backup goes only when a new, sound one of its cluster is on the disk. */
export async function backUpIfDue(run: Run, schedule: scheduled.Schedule, nodeName: string): Promise<number> {
  const { target } = run.host;
  const { folder = '' } = schedule;
  const interval = scheduled.intervalOf(schedule);
  await requireMount(target, folder);
  await recordMount(target, folder);
  const { sound, doubtful } = await scheduled.readLatest(target, schedule, nodeName);
  const dueAt = (sound?.time ?? 0) + interval;
  if (dueAt > Date.now() && doubtful.length === 0) return dueAt;

  const now = Date.now();
  // Every reconcile tries for a sound backup, and settles for a doubtful one once in an interval.
  const hasRecentDoubtful = doubtful[0] && doubtful[0].time + interval > now;
  const ifDoubtful = !hasRecentDoubtful && scheduled.scheduledPath(schedule, nodeName, now, false);
  const file = scheduled.scheduledPath(schedule, nodeName, now);
  const taken = await runCommand(run, TIMEOUT_MS, (own) =>
    withHostLock(own, {}, () => takeBackup(own, file, { ifDoubtful, makesFolder: true })),
  );
  if (!taken.changed) throw noSoundBackup(taken.doubts);
  recordChanges(run, taken.changes);
  run.reporter.step(`Wrote the backup ${taken.file}`);
  // Two doubtful backups stay: the oldest is nearest to the last healthy state, and the new one has the latest writes.
  const spare = taken.sound ? await findOld(run, schedule, nodeName) : doubtful.slice(0, -1);
  for (const old of spare)
    if (old.path !== taken.file && (await isSurelyOf(run.host, taken, old.path, old.index)))
      await target.remove(old.path);
  if (!taken.sound) throw noSoundBackup(taken.doubts);
  return now + interval;
}

async function recordMount(files: Files, folder: string): Promise<void> {
  const mount = await findMountOf(files, folder);
  const text = mount && stateText({ version: 1, folder, mount } satisfies BackupMount);
  if ((await files.read(MOUNT_FILE)) === text) return;
  await (text ? files.write(MOUNT_FILE, text, 0o600) : files.remove(MOUNT_FILE));
}

async function findOld(run: Run, schedule: scheduled.Schedule, nodeName: string): Promise<scheduled.ScheduledBackup[]> {
  const old: scheduled.ScheduledBackup[] = [];
  let room = schedule.keep ?? KEPT;
  for await (const item of scheduled.listScheduled(run.host.target, schedule, nodeName))
    if (scheduled.isDoubtful(item) || room-- <= 0) old.push(item);
  return old;
}

const noSoundBackup = (doubts: string[]): Error =>
  new NodebootError(
    'UNHEALTHY',
    `No sound backup can be taken. ${doubts.join('. ')}`,
    "'nodeboot status' says how to fix that. The earlier backups are kept.",
  );
