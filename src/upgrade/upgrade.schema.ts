import { boolean, integer, lazyMapping, list, text } from '../config/schemas/basics.ts';

export const UPGRADE_CONFIG_FIELDS = {
  rollback: lazyMapping(() => ({
    list: boolean,
    to: integer(1),
    dryRun: boolean,
    ignorePreflightErrors: list(text()),
  })),
};
