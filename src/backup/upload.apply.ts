// The schedule's command. It gets only sound backups, since it may store each in place of the one before.
import { basename } from 'node:path';
import { withHostLock } from '../engine/lock.ts';
import { type Run, recordChanges, runCommand } from '../engine/run.ts';
import { stateText } from '../state/state.ts';
import { checksumOf } from '../support/checksum.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { takeBackup } from './backup.ts';
import * as scheduled from './schedule.observe.ts';
import { sendToCommand } from './send.apply.ts';
import { STREAM } from './stream.ts';
import { UPLOAD_FILE, type UploadRecord, readUploadRecord, timeOfSent } from './upload.observe.ts';

/** Gives the command the folder's newest backup, or without a folder a new one. Gives the time at which to look again. */
export async function uploadIfDue(
  run: Run,
  schedule: scheduled.Schedule,
  command: string[],
  nodeName: string,
): Promise<number> {
  const { target } = run.host;
  const { encryptTo } = schedule;
  const interval = scheduled.intervalOf(schedule);
  const timeoutMs = scheduled.timeoutOf(schedule);
  const began = Date.now();
  const { sound: file } = await scheduled.readLatest(target, schedule, nodeName);
  const name = file ? basename(file.path) : scheduled.scheduledName(schedule, nodeName, began);
  const settings = checksumOf(JSON.stringify([command, encryptTo]));
  const last = await readUploadRecord(target);
  if (last?.settings === settings) {
    const dueAt = last.failure ? Date.parse(last.failure.retryAt ?? '') : timeOfSent(last) + interval;
    const hasNewFile = file && !last.failure && last.sent?.name !== name;
    if (dueAt > began && dueAt <= began + interval && !hasNewFile) return dueAt;
  }

  const record = (outcome: Pick<UploadRecord, 'sent' | 'failure'>): Promise<void> =>
    target.write(UPLOAD_FILE, stateText({ version: 1, settings, ...outcome } satisfies UploadRecord), 0o600);
  const upload = { command, name };
  try {
    await runCommand(run, timeoutMs, async (own) => {
      if (file) return sendToCommand(own, upload, target.readStream(file.path));
      const wanted = { upload, encryptTo, ifDoubtful: false } as const;
      const { sound, doubts } = await withHostLock(own, {}, () => takeBackup(own, STREAM, wanted));
      if (!sound) throw scheduled.noSoundBackup(doubts);
    });
  } catch (error) {
    if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
    // A command that hangs would otherwise keep the daemon from all its other work.
    const hasHung = Date.now() - began >= timeoutMs;
    const retryAt = hasHung ? formatTime(Date.now() + Math.min(timeoutMs, interval)) : undefined;
    await record({ sent: last?.sent, failure: { message: error.message, hint: error.hint, retryAt } });
    throw error;
  }
  const time = file?.time ?? began;
  await record({ sent: { name, createdAt: formatTime(time) } });
  recordChanges(run, [{ action: 'send', target: name }]);
  run.reporter.step(`Gave the backup ${name} to ${command[0]}`);
  return time + interval;
}
