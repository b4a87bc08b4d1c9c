import type { Command } from 'commander';
import {
  NODEBOOT_CONFIG,
  addConfigOptions,
  addExamples,
  isDryRun,
  ownFieldsOf,
  readConfig,
  setJob,
} from '../../cli/command.ts';
import type { Job } from '../../cli/execute.ts';
import { dryRunText } from '../../cli/format.ts';
import { NodebootError } from '../../support/errors.ts';
import { refuseSharedStdin } from '../backup.cli.ts';
import { RESTORE_OPTIONS } from '../backup.options.ts';
import { STREAM } from '../stream.ts';
import type { RestoreResult } from './restore.ts';

export function addRestore(program: Command): void {
  const command = program
    .command('restore')
    .description('make this host the only control plane of its cluster, from a backup or from the data that it has')
    .argument('[file]', "a file that 'nodeboot backup' wrote, a snapshot of etcd, or - for standard input");
  setJob(addConfigOptions(command, RESTORE_OPTIONS, NODEBOOT_CONFIG), restoreJob);
  addExamples(
    command,
    'nodeboot restore cluster.tar --dry-run',
    'nodeboot restore cluster.tar --yes',
    'nodeboot restore - --identity key.txt --yes',
    'nodeboot restore --keep-data',
    'nodeboot restore --abort',
  );
}

const restoreJob = (command: Command): Job<RestoreResult> => ({
  async run(context, { confirm }) {
    const config = await readConfig(context, command, 'init');
    const { restore: given, assumeYes } = ownFieldsOf(command);
    refuseSharedStdin(command, given?.file);
    if (given?.file === STREAM && !assumeYes && !isDryRun(command))
      throw new NodebootError(
        'USAGE',
        'Standard input holds the backup, so the restore cannot ask for your consent there',
        'Pass --yes. To see first what it would do, pass --dry-run.',
      );
    return (await import('./restore.ts')).restore(config, context, { confirm });
  },
  recorded: () => !isDryRun(command),
  text(result) {
    const { changed, createdAt, snapshot, restoredAt, keptAt, formerMembers } = result;
    const dryRun = isDryRun(command);
    const aborts = ownFieldsOf(command).restore?.abort;
    if (aborts && !changed) return 'No restore is unfinished; nothing changed.\n';
    if (aborts)
      return `The interrupted restore ${dryRun ? 'would be' : 'is'} undone, with the data and files from before it.\n`;
    if (restoredAt)
      return `This backup was restored here at ${restoredAt}, and etcd keeps its data. To go back to it once more, add --again.\n`;
    if (dryRun) return dryRunText(result);
    if (!changed)
      return createdAt
        ? 'This control plane is as in the backup; nothing changed.\n'
        : 'This member is the whole of etcd already, and serves; nothing changed.\n';
    return [
      (createdAt ?? snapshot)
        ? `The cluster is back as it was ${createdAt ? `at ${createdAt}` : `in ${snapshot}`}.`
        : 'etcd has a quorum of one, and the cluster serves again.',
      ...(keptAt ? [`The data from before is kept in ${keptAt}. Remove that when you are sure.`] : []),
      ...(formerMembers.length > 0
        ? ['These control planes are no longer members. Reset any that comes back, and run here:']
        : []),
      ...formerMembers.map((name) => `  nodeboot remove ${name}`),
      '',
    ].join('\n');
  },
});
