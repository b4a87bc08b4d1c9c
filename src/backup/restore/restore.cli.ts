import type { Command } from 'commander';
import type { RestoreResult } from './restore.ts';
import { RESTORE_OPTIONS } from '../backup.options.ts';
import { NODEBOOT_CONFIG, addConfigOptions, addExamples, readConfig, setJob } from '../../cli/command.ts';
import type { Job } from '../../cli/execute.ts';
import { dryRunText } from '../../cli/format.ts';
import { confirm } from '../../cli/terminal.ts';

export function addRestore(program: Command): void {
  const command = program
    .command('restore')
    .description('make this host the only control plane of its cluster, from a backup or from the data that it has')
    .argument('[file]', "a file that 'nodeboot backup' wrote, or a snapshot of etcd");
  setJob(addConfigOptions(command, RESTORE_OPTIONS, NODEBOOT_CONFIG), restoreJob);
  addExamples(
    command,
    'nodeboot restore cluster.tar --dry-run',
    'nodeboot restore cluster.tar --yes',
    'nodeboot restore --keep-data',
    'nodeboot restore --abort',
  );
}

function restoreJob(command: Command): Job<RestoreResult> {
  let dryRun = command.opts().dryRun === true;
  let aborts: boolean | undefined;
  return {
    async run(context, terminal) {
      const config = await readConfig(context, command, 'init');
      dryRun ||= config.documents.NodebootConfiguration?.restore?.dryRun === true;
      aborts = config.documents.NodebootConfiguration?.restore?.abort;
      const { restore } = await import('./restore.ts');
      return restore(config, context, {
        confirm: (question) => (terminal.settle(), confirm(question, context.signal)),
      });
    },
    recorded: () => !dryRun,
    text(result) {
      const { changed, createdAt, snapshot, restoredAt, keptAt, formerMembers } = result;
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
  };
}
