import {
  IGNORED_CHECKS,
  LIST,
  type OptionRule,
  TIMEOUT_OPTION,
  YES_OPTION,
  dryRunOption,
  ignoreOption,
  own,
  rule,
} from '../config/options.ts';

export const RESET_OPTIONS: OptionRule[] = [
  rule('-f, --force', 'force', 'do not ask first'),
  rule('--dry-run', 'dryRun', 'list what would be removed, and remove nothing'),
  rule('--cri-socket <socket>', 'criSocket', "the container runtime's socket"),
  rule('--cert-dir <folder>', 'certificatesDir', 'the certificates (default: /etc/kubernetes/pki)'),
  rule('--cleanup-tmp-dir', 'cleanupTmpDir', 'also empty /etc/kubernetes/tmp'),
  rule('--skip-phases <phases>', 'skipPhases', 'preflight, remove-etcd-member or cleanup-node', LIST),
  rule('--ignore-preflight-errors <checks>', 'ignorePreflightErrors', IGNORED_CHECKS, LIST),
  own('--uninstall', 'uninstall', 'also remove the software that nodeboot installed'),
  own('--keep-etcd-data', 'keepEtcdData', "set etcd's data aside, even if this member cannot leave its cluster"),
  own('--discard-etcd-data', 'discardEtcdData', "delete etcd's data, even if it is the last copy or cannot leave"),
  TIMEOUT_OPTION,
];

export const REMOVE_OPTIONS: OptionRule[] = [
  own('ARGUMENT', 'remove.node', 'the node'),
  YES_OPTION,
  ignoreOption('remove'),
  dryRunOption('remove'),
  TIMEOUT_OPTION,
];
