import { boolean, lazyMapping, list, text } from '../config/schemas/basics.ts';

export const ETCD_CONFIG_FIELDS = {
  etcd: lazyMapping(() => ({ dryRun: boolean, ignorePreflightErrors: list(text()) })),
};
