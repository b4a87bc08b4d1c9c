// The options of the commands that look after a running node. options.ts says how a rule works.
import { NodebootError } from '../support/errors.ts';
import { LIST, type OptionRule, PATH, TIMEOUT_OPTION, TOKEN_FILE_OPTION, YES_OPTION, own, rule } from './options.ts';

const dryRun = (section: string): OptionRule =>
  own('--dry-run', `${section}.dryRun`, 'show the changes, and make none');

const ignored = (section: string): OptionRule =>
  own(
    '--ignore-preflight-errors <checks>',
    `${section}.ignorePreflightErrors`,
    'checks whose failure is only a warning',
    LIST,
  );

const file = (section: string): OptionRule => own('ARGUMENT', `${section}.file`, 'the file', PATH);

export const STATUS_OPTIONS = [{ ...TIMEOUT_OPTION, description: 'how long to wait for what hangs (default: 2.2s)' }];

export const RENEW_OPTIONS: OptionRule[] = [
  own('--if-due', 'renew.ifDue', 'only after two thirds of their life, and one control plane at a time'),
  dryRun('renew'),
  rule(
    '--token <token>',
    'discovery.tlsBootstrapToken',
    "a bootstrap token, for a node's certificate that has expired",
    {
      kind: 'JoinConfiguration',
    },
  ),
  TOKEN_FILE_OPTION,
  TIMEOUT_OPTION,
];

export const BACKUP_OPTIONS = [file('backup'), dryRun('backup'), TIMEOUT_OPTION];

export const RESTORE_OPTIONS: OptionRule[] = [
  file('restore'),
  own('--keep-data', 'restore.keepData', 'in place of a file: make a quorum of one from the data that is here'),
  own(
    '--abort',
    'restore.abort',
    'in place of a file: give up a restore that was interrupted, and put the old data back',
  ),
  YES_OPTION,
  own('--again', 'restore.again', 'restore a backup that was restored here before'),
  own('--node-name <name>', 'restore.nodeName', "on a new host: the Node's name (default: the hostname)"),
  own(
    '--apiserver-advertise-address <address>',
    'restore.advertiseAddress',
    "on a new host: the API server's address (default: the backup's, or that of the default route)",
  ),
  own('--cri-socket <socket>', 'restore.criSocket', "on a new host: the container runtime's socket"),
  ignored('restore'),
  dryRun('restore'),
  TIMEOUT_OPTION,
];

export const REMOVE_OPTIONS: OptionRule[] = [
  own('ARGUMENT', 'remove.node', 'the node'),
  YES_OPTION,
  ignored('remove'),
  dryRun('remove'),
  TIMEOUT_OPTION,
];

export const SUPPORT_BUNDLE_OPTIONS = [file('supportBundle'), dryRun('supportBundle'), TIMEOUT_OPTION];

/** A command's argument, which a config may give in its place. */
export function requireArgument(value: string | undefined, what: string, example: string): string {
  if (value) return value;
  throw new NodebootError('USAGE', `No ${what} is given`, `Name one, as in 'nodeboot ${example}'.`);
}
