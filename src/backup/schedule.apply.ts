import { recordMount, requireMount } from './mount.observe.ts';
import { isSurelyOf } from './same-cluster.observe.ts';
import * as scheduled from './schedule.observe.ts';
import { configOfDocuments } from '../config/config.ts';
import { type Run, recordChanges } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { STATE_FILE } from '../support/paths.ts';
import { type BackupResult, backup } from './backup.ts';

const KEPT = 7;
const TIMEOUT = '30m';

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
  const file = scheduled.scheduledPath(schedule, nodeName, now);
  const take = (dryRun: boolean): Promise<BackupResult> => {
    const NodebootConfiguration = { backup: { file, dryRun }, timeout: TIMEOUT };
    return backup(configOfDocuments('init', { NodebootConfiguration }, STATE_FILE), run);
  };
  await target.makeFolder(folder, 0o700);
  // Every reconcile tries for a sound one, and settles for a doubtful one once in an interval.
  const { doubts = [] } = doubtful[0] && doubtful[0].time + interval > now ? await take(true) : {};
  if (doubts.length > 0) throw noSoundBackup(doubts);

  const taken = await take(false);
  const path = scheduled.scheduledPath(schedule, nodeName, now, taken.sound);
  if (path !== file) await target.rename(file, path);
  recordChanges(run, [{ action: 'write', target: path }]);
  run.reporter.step(`Wrote the backup ${path}`);
  // The first doubtful one is from nearest to when all was well, and the new one has the latest writes.
  const spare = taken.sound ? await findOld(run, schedule, nodeName) : doubtful.slice(0, -1);
  for (const old of spare)
    if (old.path !== path && (await isSurelyOf(run.host, taken, old.path, old.index))) await target.remove(old.path);
  if (!taken.sound) throw noSoundBackup(taken.doubts);
  return now + interval;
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
