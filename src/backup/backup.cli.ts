import type { Command } from 'commander';
import { NODEBOOT_CONFIG, addConfigOptions, addExamples, isDryRun, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { section } from '../cli/format.ts';
import { BACKUP_OPTIONS } from './backup.options.ts';
import type { BackupResult } from './backup.ts';
import type { BackupVerifyResult } from './verify.ts';

export function addBackup(program: Command): void {
  const command = program
    .command('backup')
    .description("write etcd's data, the keys and the settings of this control plane into one file")
    .argument('[file]', 'the file to write; an earlier backup of this cluster there is replaced');
  setJob(addConfigOptions(command, BACKUP_OPTIONS, NODEBOOT_CONFIG), backupJob);
  addExamples(command, 'nodeboot backup /var/backups/cluster.tar');
  const verify = command
    .command('verify')
    .description('say whether a backup is whole, and of which cluster, version and time; needs no cluster')
    .argument('[file]', "a file that 'nodeboot backup' wrote, or a snapshot of etcd");
  setJob(addConfigOptions(verify, BACKUP_OPTIONS, NODEBOOT_CONFIG), verifyJob);
  addExamples(verify, 'nodeboot backup verify /var/backups/cluster.tar');
}

const backupJob = (command: Command): Job<BackupResult> => ({
  async run(context) {
    const config = await readConfig(context, command, 'init');
    return (await import('./backup.ts')).backup(config, context);
  },
  text({ file, bytes, files, sound }) {
    const size = `${(bytes / 2 ** 20).toFixed(1)} MiB`;
    if (isDryRun(command))
      return `${section(`${file} would be about ${size}, and hold these files`, files)}\nThis was a dry run: nothing was written.\n`;
    return `Wrote ${file} (${size}${sound ? '' : ', doubtful'}). It holds the cluster's keys and Secrets: keep it safe, and away from this host.\n`;
  },
});

const verifyJob = (command: Command): Job<BackupVerifyResult> => ({
  async run(context) {
    const config = await readConfig(context, command, 'init');
    return (await import('./verify.ts')).backupVerify(config, context);
  },
  text({ file, kind, snapshotBytes, sound, ...backup }) {
    if (kind === 'snapshot')
      return `${file} is a whole snapshot of etcd. It holds no keys or manifests, and does not say its cluster or time.\n`;
    return section(`${file} is a whole backup`, [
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
