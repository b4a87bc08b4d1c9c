// The names of scheduled backups, which say when each was taken. Several nodes, and several clusters, may share a folder.
import type { DaemonSettings } from '../config/kinds.ts';
import type { Files } from '../host/files.ts';
import { pinsOf } from '../pki/inspect.ts';
import { readDataRecord } from '../state/data-record.ts';
import { formatTime, parseDuration } from '../support/duration.ts';
import { CA_CERTIFICATE } from '../support/paths.ts';
import type { BackupIndex } from './format.ts';
import { peekIndex } from './read.observe.ts';
import { mayBeOf } from './replace.observe.ts';

export type Schedule = NonNullable<DaemonSettings['backup']>;

export interface ScheduledBackup {
  path: string;
  time: number;
  index: BackupIndex;
}

export const intervalOf = ({ interval = '24h' }: Schedule): number => parseDuration(interval) ?? 0;

export const scheduledPath = ({ folder }: Schedule, nodeName: string, time: number, isSound = true): string =>
  `${folder}/${nodeName}-${formatTime(time).replaceAll(/[-:]/g, '')}${isSound ? '' : '.doubtful'}.tar`;

/**
 * The backups of this node and cluster, newest first. A backup from the future, as after a wrong clock, is skipped,
 * because no other would come due until then.
 */
export async function* listScheduled(
  files: Files,
  schedule: Schedule,
  nodeName: string,
): AsyncIterable<ScheduledBackup> {
  const cluster = (await readDataRecord(files)) ?? { caPins: pinsOf((await files.read(CA_CERTIFICATE)) ?? '') };
  for (const name of (await files.list(schedule.folder ?? '')).reverse()) {
    const time = Date.parse(name.replace(/^.*-(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\dZ)[.a-z]+$/, '$1-$2-$3:$4:$5'));
    const path = `${schedule.folder}/${name}`;
    const isNamedSo = (isSound: boolean): boolean => path === scheduledPath(schedule, nodeName, time, isSound);
    const index = time <= Date.now() && [true, false].some(isNamedSo) && (await peekIndex(files, path));
    if (index && mayBeOf(cluster, index)) yield { path, time, index };
  }
}

export const isDoubtful = ({ index }: ScheduledBackup): boolean => !!index.doubts?.length;

/** The newest sound backup, and the doubtful ones since, newest first. */
export async function readLatest(
  files: Files,
  schedule: Schedule,
  nodeName: string,
): Promise<{ sound?: ScheduledBackup; doubtful: ScheduledBackup[] }> {
  const doubtful: ScheduledBackup[] = [];
  for await (const backup of listScheduled(files, schedule, nodeName)) {
    if (!isDoubtful(backup)) return { sound: backup, doubtful };
    doubtful.push(backup);
  }
  return { doubtful };
}
