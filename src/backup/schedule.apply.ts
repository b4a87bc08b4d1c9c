import { withHostLock } from '../engine/lock.ts';
import { type Run, recordChanges, runCommand } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import { findMountOf } from '../host/mounts.observe.ts';
import { stateText } from '../state/state.ts';
import { takeBackup } from './backup.ts';
import { digestOfKeys } from './label.ts';
import { type BackupMount, MOUNT_FILE, requireMount } from './mount.observe.ts';
import { isSurelyOf } from './replace.observe.ts';
import * as scheduled from './schedule.observe.ts';
import { uploadIfDue } from './upload.apply.ts';

const KEPT = 7;

/** Gives the time at which the next is due. */
export async function backUpIfDue(run: Run, schedule: scheduled.Schedule, nodeName: string): Promise<number> {
  const { folder, command } = schedule;
  return Math.min(
    folder ? await writeIfDue(run, schedule, folder, nodeName) : Infinity,
    command ? await uploadIfDue(run, schedule, command, nodeName) : Infinity,
  );
}

/** An old backup goes only when a new, sound one of its cluster is on the disk. */
async function writeIfDue(run: Run, schedule: scheduled.Schedule, folder: string, nodeName: string): Promise<number> {
  const { target } = run.host;
  const { encryptTo } = schedule;
  const interval = scheduled.intervalOf(schedule);
  await requireMount(target, folder);
  await recordMount(target, folder);
  const { sound, doubtful } = await scheduled.readLatest(target, schedule, nodeName);
  // New keys do not wait for the interval: the old ones may be lost, and the command is not to get a plain backup.
  const dueAt = sound && sound.label.keys === digestOfKeys(encryptTo) ? sound.time + interval : 0;
  if (dueAt > Date.now() && doubtful.length === 0) return dueAt;

  const now = Date.now();
  // Every reconcile tries for a sound backup, and settles for a doubtful one once in an interval.
  const hasRecentDoubtful = doubtful[0] && doubtful[0].time + interval > now;
  const ifDoubtful = !hasRecentDoubtful && `${folder}/${scheduled.scheduledName(schedule, nodeName, now, false)}`;
  const file = `${folder}/${scheduled.scheduledName(schedule, nodeName, now)}`;
  const taken = await runCommand(run, scheduled.timeoutOf(schedule), (own) =>
    withHostLock(own, {}, () => takeBackup(own, file, { ifDoubtful, encryptTo, makesFolder: true })),
  );
  if (!taken.changed) throw scheduled.noSoundBackup(taken.doubts);
  recordChanges(run, taken.changes);
  run.reporter.step(`Wrote the backup ${taken.file}`);
  // Two doubtful backups stay: the oldest is nearest to the last healthy state, and the new one has the latest writes.
  const spare = taken.sound ? await findOld(run, schedule, nodeName) : doubtful.slice(0, -1);
  for (const old of spare)
    if (old.path !== taken.file && (await isSurelyOf(run.host, taken, old.path, old.label)))
      await target.remove(old.path);
  if (!taken.sound) throw scheduled.noSoundBackup(taken.doubts);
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
