import { boolean, lazyMapping, list, text } from '../config/schemas/basics.ts';

export const RESET_CONFIG_FIELDS = {
  keepEtcdData: boolean,
  discardEtcdData: boolean,
  uninstall: boolean,
  remove: lazyMapping(() => ({ node: text(), dryRun: boolean, ignorePreflightErrors: list(text()) })),
};
