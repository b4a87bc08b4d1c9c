// The names of scheduled backups, which say when each was taken. Several nodes may share a folder.
import type { Files } from '../host/files.ts';
import { formatTime, parseDuration } from '../support/duration.ts';

export interface Schedule {
  folder?: string;
  interval?: string;
  keep?: number;
}

export const intervalOf = ({ interval = '24h' }: Schedule): number => parseDuration(interval) ?? 0;

export const scheduledPath = ({ folder }: Schedule, nodeName: string, time: number): string =>
  `${folder}/${nodeName}-${formatTime(time).replaceAll(/[-:]/g, '')}.tar`;

/** This node's, oldest first. One from the future, as after a wrong clock, would put off all others, and is passed over. */
export async function listScheduled(
  files: Files,
  schedule: Schedule,
  nodeName: string,
): Promise<{ path: string; time: number }[]> {
  return (await files.list(schedule.folder ?? '')).flatMap((name) => {
    const time = Date.parse(name.replace(/^.*-(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\dZ)\.tar$/, '$1-$2-$3:$4:$5'));
    const path = `${schedule.folder}/${name}`;
    return time <= Date.now() && path === scheduledPath(schedule, nodeName, time) ? { path, time } : [];
  });
}

export const lastBackupAt = async (files: Files, schedule: Schedule, nodeName: string): Promise<number | undefined> =>
  (await listScheduled(files, schedule, nodeName)).at(-1)?.time;
