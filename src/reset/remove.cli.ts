import type { Command } from 'commander';
import {
  NODEBOOT_CONFIG,
  addConfigOptions,
  addExamples,
  addKubeconfig,
  isDryRun,
  ownFieldsOf,
  readConfig,
  setJob,
} from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection } from '../cli/format.ts';
import type { Result } from '../engine/run.ts';
import { REMOVE_OPTIONS } from './reset.options.ts';

export function addRemove(program: Command): void {
  const command = program
    .command('remove')
    .description('take a dead worker or control plane out of the cluster, and out of etcd')
    .argument('[node]', "its name, or a control plane's address");
  setJob(addKubeconfig(addConfigOptions(command, REMOVE_OPTIONS, NODEBOOT_CONFIG)), removeJob);
  addExamples(command, 'nodeboot remove cp3 --dry-run', 'nodeboot remove worker-7 --yes');
}

const removeJob = (command: Command): Job<Result> => ({
  async run(context, { confirm }) {
    const config = await readConfig(context, command, 'init');
    return (await import('./remove.ts')).remove(config, context, { ...command.opts(), confirm });
  },
  text: ({ changes }) =>
    changesSection(isDryRun(command) ? 'This would' : 'Changes', changes) ||
    `The cluster has no Node and no member of etcd called ${ownFieldsOf(command).remove?.node}; nothing changed.\n`,
});
