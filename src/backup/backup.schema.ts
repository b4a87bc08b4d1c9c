import { boolean, lazyMapping, list, text } from '../config/schemas/basics.ts';
import { readAbsolutePath, readAddress, readCriSocket } from '../config/values.ts';
import { recipientsSchema } from './age/keys.ts';

/** In place of a file: standard output for a new backup, and standard input for one that is read. */
export const STREAM = '-';

const file = text((path) => (path === STREAM ? path : readAbsolutePath(path)));
const identity = text(readAbsolutePath);

export const BACKUP_CONFIG_FIELDS = {
  backup: lazyMapping(() => ({ file, encryptTo: recipientsSchema, identity, dryRun: boolean })),
  restore: lazyMapping(() => ({
    file,
    identity,
    keepData: boolean,
    abort: boolean,
    again: boolean,
    nodeName: text(),
    advertiseAddress: text(readAddress),
    criSocket: text(readCriSocket),
    dryRun: boolean,
    ignorePreflightErrors: list(text()),
  })),
};
