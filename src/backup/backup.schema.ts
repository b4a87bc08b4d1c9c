import { boolean, lazyMapping, list, text } from '../config/schemas/basics.ts';
import { readAbsolutePath, readAddress, readCriSocket } from '../config/values.ts';

export const BACKUP_CONFIG_FIELDS = {
  backup: lazyMapping(() => ({ file: text(readAbsolutePath), dryRun: boolean })),
  restore: lazyMapping(() => ({
    file: text(readAbsolutePath),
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
