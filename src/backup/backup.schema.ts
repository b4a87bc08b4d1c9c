import { boolean, lazyMapping, list, text } from '../config/schemas/basics.ts';
import { readAbsolutePath, readAddress, readCriSocket } from '../config/values.ts';
import { recipientsSchema } from './age/keys.ts';
import { STREAM } from './stream.ts';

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
