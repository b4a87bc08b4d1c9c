import * as z from 'zod/mini';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { allowCode } from '../support/errors.ts';
import { STATE_FOLDER } from '../support/paths.ts';

export const UPLOAD_FILE = `${STATE_FOLDER}/backup-command.json`;

/** backup-command.json: how the schedule's command has fared. */
const schema = z.object({
  version: z.literal(1),
  /** A digest of the command and the keys of the last attempt. */
  settings: z.string(),
  /** The last backup that the command took, and when that backup was made. */
  sent: z.optional(z.object({ name: z.string(), createdAt: z.iso.datetime() })),
  /** Of the last attempt. */
  failure: z.optional(z.object({ message: z.string(), hint: z.string(), retryAt: z.optional(z.iso.datetime()) })),
});
export type UploadRecord = z.infer<typeof schema>;

const FORMAT: Format = { version: 1, schema: () => schema, hint: 'Remove it.' };

/** A damaged record counts as none, which makes a backup due. */
export const readUploadRecord = (files: Files): Promise<UploadRecord | undefined> =>
  readStored<UploadRecord>(files, UPLOAD_FILE, FORMAT).catch(allowCode('STATE_UNREADABLE'));

/** Zero if none is known. A time in the future, as after a wrong clock, would put off every backup until then. */
export function timeOfSent(record: UploadRecord | undefined): number {
  const time = Date.parse(record?.sent?.createdAt ?? '');
  return time <= Date.now() ? time : 0;
}
