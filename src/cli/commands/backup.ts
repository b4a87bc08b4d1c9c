import type { Command } from 'commander';
import type { BackupResult } from '../../commands/backup.ts';
import { BACKUP_OPTIONS } from '../../config/maintenance-options.ts';
import { NODEBOOT_CONFIG, addConfigOptions, addExamples, readConfig, setJob } from '../command.ts';
import type { Job } from '../execute.ts';
import { section } from '../format.ts';

export function addBackup(program: Command): void {
  const command = program
    .command('backup')
    .description("write etcd's data, the keys and the settings of this control plane into one file")
    .argument('[file]', 'the file to write; an earlier backup there is replaced');
  setJob(addConfigOptions(command, BACKUP_OPTIONS, NODEBOOT_CONFIG), backupJob);
  addExamples(command, 'nodeboot backup /var/backups/cluster.tar');
}

function backupJob(command: Command): Job<BackupResult> {
  let dryRun: boolean | undefined;
  return {
    async run(context) {
      const config = await readConfig(context, command, 'init');
      dryRun = config.documents.NodebootConfiguration?.backup?.dryRun;
      return (await import('../../commands/backup.ts')).backup(config, context);
    },
    text({ file, bytes, files }) {
      const size = `${(bytes / 2 ** 20).toFixed(1)} MiB`;
      if (dryRun)
        return `${section(`${file} would be about ${size}, and hold these files`, files)}\nThis was a dry run: nothing was written.\n`;
      return `Wrote ${file} (${size}). It holds the cluster's keys and Secrets: keep it safe, and away from this host.\n`;
    },
  };
}
