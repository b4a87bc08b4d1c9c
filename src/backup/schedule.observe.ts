// The names of scheduled backups, which say when each was taken. Several nodes, and several clusters, may share a folder.
import type { DaemonSettings } from '../config/kinds.ts';
import type { Files } from '../host/files.ts';
import { pinsOf } from '../pki/inspect.ts';
import { readDataRecord } from '../state/data-record.ts';
import { formatTime, parseDuration } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { CA_CERTIFICATE } from '../support/paths.ts';
import type { BackupLabel } from './label.ts';
import { peekLabel } from './peek.observe.ts';
import { mayBeOf } from './replace.observe.ts';
import { readUploadRecord, timeOfSent } from './upload.observe.ts';

export type Schedule = NonNullable<DaemonSettings['backup']>;

export interface ScheduledBackup {
  path: string;
  time: number;
  label: BackupLabel;
}

export const intervalOf = ({ interval = '24h' }: Schedule): number => parseDuration(interval) ?? 0;

export const timeoutOf = ({ timeout = '30m' }: Schedule): number => parseDuration(timeout) ?? 0;

export const scheduledName = ({ encryptTo }: Schedule, nodeName: string, time: number, isSound = true): string =>
  `${nodeName}-${formatTime(time).replaceAll(/[-:]/g, '')}${isSound ? '' : '.doubtful'}.tar${encryptTo ? '.age' : ''}`;

/**
 * The backups of this node and cluster, plain or encrypted, newest first. A backup from the future, as after a wrong clock, is skipped,
 * because no other would come due until then.
 */
export async function* listScheduled(
  files: Files,
  schedule: Schedule,
  nodeName: string,
): AsyncIterable<ScheduledBackup> {
  if (!schedule.folder) return;
  const cluster = (await readDataRecord(files)) ?? { caPins: pinsOf((await files.read(CA_CERTIFICATE)) ?? '') };
  for (const name of (await files.list(schedule.folder)).reverse()) {
    const time = Date.parse(name.replace(/^.*-(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\dZ)[.a-z]+$/, '$1-$2-$3:$4:$5'));
    const path = `${schedule.folder}/${name}`;
    const isNamedSo = (isSound: boolean): boolean =>
      name.replace(/\.age$/, '') === scheduledName({}, nodeName, time, isSound);
    const label = time <= Date.now() && [true, false].some(isNamedSo) && (await peekLabel(files, path));
    if (label && mayBeOf(cluster, label)) yield { path, time, label };
  }
}

export const isDoubtful = ({ label }: ScheduledBackup): boolean => !!label.doubts?.length;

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

/** The time of the newest sound backup that has reached its place, which is the command if there is one. Zero for none. */
export async function readLastScheduled(files: Files, schedule: Schedule, nodeName: string): Promise<number> {
  if (schedule.command) return timeOfSent(await readUploadRecord(files));
  return (await readLatest(files, schedule, nodeName)).sound?.time ?? 0;
}

export const noSoundBackup = (doubts: string[]): Error =>
  new NodebootError(
    'UNHEALTHY',
    `No sound backup can be taken. ${doubts.join('. ')}`,
    "'nodeboot status' says how to fix that. The earlier backups are kept.",
  );
