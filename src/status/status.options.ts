import { TIMEOUT_OPTION, dryRunOption, fileArgument, own } from '../config/options.ts';

export const STATUS_OPTIONS = [
  own('--cluster', 'status.cluster', "every node's health and versions, as the daemons have published them"),
  own('--dry-run', 'status.dryRun', 'no effect, since it only reads'),
  { ...TIMEOUT_OPTION, description: 'how long to wait for what hangs (default: 2.2s, and 15s with --cluster)' },
];

export const SUPPORT_BUNDLE_OPTIONS = [fileArgument('supportBundle'), dryRunOption('supportBundle'), TIMEOUT_OPTION];
