import type { Command } from 'commander';
import {
  NODEBOOT_CONFIG,
  addConfigOptions,
  addExamples,
  isDryRun,
  ownFieldsOf,
  readConfig,
  setJob,
} from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { section } from '../cli/format.ts';
import { NodebootError } from '../support/errors.ts';
import { BACKUP_OPTIONS, VERIFY_OPTIONS } from './backup.options.ts';
import type { BackupResult } from './backup.ts';
import { STREAM } from './stream.ts';
import type { BackupVerifyResult } from './verify.ts';

export function addBackup(program: Command): void {
  const command = program
    .command('backup')
    .description("write etcd's data, the keys and the settings of this control plane into one file")
    .argument(
      '[file]',
      'the file to write, or - for standard output; an earlier backup of this cluster there is replaced',
    );
  setJob(addConfigOptions(command, BACKUP_OPTIONS, NODEBOOT_CONFIG), backupJob);
  addExamples(
    command,
    'nodeboot backup /var/backups/cluster.tar',
    `nodeboot backup - --encrypt-to "$AGE_KEY" | ssh vault 'cat >cluster.tar.age'`,
  );
  const verify = command
    .command('verify')
    .description('say whether a backup is whole, and of which cluster, version and time; needs no cluster')
    .argument('[file]', "a file that 'nodeboot backup' wrote, a snapshot of etcd, or - for standard input");
  setJob(addConfigOptions(verify, VERIFY_OPTIONS, NODEBOOT_CONFIG), verifyJob);
  addExamples(
    verify,
    'nodeboot backup verify /var/backups/cluster.tar',
    'nodeboot backup verify cluster.tar.age --identity key.txt',
  );
}

const backupJob = (command: Command): Job<BackupResult> => ({
  async run(context) {
    const config = await readConfig(context, command, 'init');
    return (await import('./backup.ts')).backup(config, context);
  },
  takesStdout: () => (command.args[0] ?? ownFieldsOf(command).backup?.file) === STREAM,
  text({ file, bytes, files, sound, encrypted }) {
    const size = `${(bytes / 2 ** 20).toFixed(1)} MiB${encrypted ? ', encrypted' : ''}`;
    if (isDryRun(command))
      return `${section(`${file === STREAM ? 'The backup' : file} would be about ${size}, and hold these files`, files)}\nThis was a dry run: nothing was written.\n`;
    const advice = encrypted
      ? 'Keep it away from this host, and keep the secret key: nothing else opens it.'
      : "It holds the cluster's keys and Secrets: keep it safe, and away from this host.";
    return `Wrote ${file === STREAM ? 'the backup to standard output' : file} (${size}${sound ? '' : ', doubtful'}). ${advice}\n`;
  },
});

const verifyJob = (command: Command): Job<BackupVerifyResult> => ({
  async run(context) {
    const config = await readConfig(context, command, 'init');
    refuseSharedStdin(command, ownFieldsOf(command).backup?.file);
    return (await import('./verify.ts')).backupVerify(config, context);
  },
  text({ file: given, kind, snapshotBytes, sound, encrypted, ...backup }) {
    const file = given === STREAM ? 'Standard input' : given;
    if (kind === 'snapshot')
      return `${file} is a whole snapshot of etcd. It holds no keys or manifests, and does not say its cluster or time.\n`;
    return section(`${file} is a whole backup${encrypted ? ', and encrypted' : ''}`, [
      `Cluster:  ${backup.clusterName} at ${backup.endpoint}`,
      `ID:       ${backup.clusterId ?? 'not recorded'}`,
      `CA:       ${backup.caPins?.join(', ')}`,
      `Version:  ${backup.kubernetesVersion}`,
      `Taken:    ${backup.createdAt} on ${backup.nodeName}`,
      `Data:     ${snapshotBytes === undefined ? 'none, as etcd is external' : `${(snapshotBytes / 2 ** 20).toFixed(1)} MiB`}`,
      `Sound:    ${sound === undefined ? 'not recorded' : sound ? 'yes' : 'no'}`,
    ]);
  },
});

export function refuseSharedStdin(command: Command, file: string | undefined): void {
  if (file === STREAM && command.opts().config === STREAM)
    throw new NodebootError('USAGE', 'Standard input cannot hold both the config and the backup', 'Put one in a file.');
}
