import { resolve } from 'node:path';
import {
  type OptionRule,
  PATH,
  TIMEOUT_OPTION,
  YES_OPTION,
  dryRunOption,
  ignoreOption,
  own,
} from '../config/options.ts';
import { STREAM } from './stream.ts';

const fileOrStream = (section: string): OptionRule =>
  own('ARGUMENT', `${section}.file`, 'the file, or - for a pipe', {
    convert: (path) => (path === STREAM ? path : resolve(path)),
  });

const identityOption = (section: string): OptionRule =>
  own(
    '--identity <file>',
    `${section}.identity`,
    'a file with the age secret key that opens an encrypted backup',
    PATH,
  );

export const BACKUP_OPTIONS = [
  fileOrStream('backup'),
  own('--encrypt-to <age-key>', 'backup.encryptTo', 'encrypt the backup to this age public key; repeatable', {
    collect: (values) => values.flatMap((value) => value.trim().split(/\s*[,\n]\s*/)),
  }),
  dryRunOption('backup'),
  TIMEOUT_OPTION,
];

export const VERIFY_OPTIONS = [
  fileOrStream('backup'),
  identityOption('backup'),
  dryRunOption('backup'),
  TIMEOUT_OPTION,
];

export const RESTORE_OPTIONS: OptionRule[] = [
  fileOrStream('restore'),
  identityOption('restore'),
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
  ignoreOption('restore'),
  dryRunOption('restore'),
  TIMEOUT_OPTION,
];
