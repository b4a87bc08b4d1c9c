import { type OptionRule, TIMEOUT_OPTION, dryRunOption, ignoreOption, own } from '../config/options.ts';

export const DEFRAG_OPTIONS: OptionRule[] = [dryRunOption('etcd'), ignoreOption('etcd'), TIMEOUT_OPTION];

export const ETCD_STATUS_OPTIONS: OptionRule[] = [
  own('--dry-run', 'etcd.dryRun', 'no effect, since it only reads'),
  TIMEOUT_OPTION,
];
