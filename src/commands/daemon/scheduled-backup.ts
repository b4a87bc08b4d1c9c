import { basename } from 'node:path';
import { type Schedule, intervalOf, lastBackupAt, listScheduled, scheduledPath } from '../../backup/schedule.ts';
import { configOfDocuments } from '../../config/config.ts';
import { draftPathOf } from '../../host/files.ts';
import { recordChanges } from '../../run/run.ts';
import { STATE_FILE } from '../../support/paths.ts';
import { backup } from '../backup.ts';
import { type Pass, dueBy } from './report.ts';

const KEPT = 7;
const TIMEOUT = '30m';

/** An old backup goes only when a new one is on the disk. */
export async function backUpIfDue(pass: Pass, schedule: Schedule, nodeName: string): Promise<void> {
  const { target } = pass.host;
  const { folder = '', keep = KEPT } = schedule;
  const dueAt = ((await lastBackupAt(target, schedule, nodeName)) ?? 0) + intervalOf(schedule);
  if (dueAt > Date.now()) return dueBy(pass, dueAt);

  const now = Date.now();
  const file = scheduledPath(schedule, nodeName, now);
  await target.makeFolder(folder, 0o700);
  // What a killed pass has left.
  const shapeOf = (name: string): string => name.replace(/\d{8}T\d{6}Z/, '');
  for (const name of await target.list(folder))
    if (shapeOf(name) === shapeOf(basename(draftPathOf(file)))) await target.remove(`${folder}/${name}`);

  const config = configOfDocuments(
    'init',
    { NodebootConfiguration: { backup: { file }, timeout: TIMEOUT } },
    STATE_FILE,
  );
  recordChanges(pass, (await backup(config, pass)).changes);
  pass.reporter.step(`Wrote the backup ${file}`);
  for (const { path } of (await listScheduled(target, schedule, nodeName)).slice(0, -keep)) await target.remove(path);
  dueBy(pass, now + intervalOf(schedule));
}
