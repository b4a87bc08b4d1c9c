import type { Command } from 'commander';
import { REMOVE_OPTIONS } from './reset.options.ts';
import type { Result } from '../engine/run.ts';
import { NODEBOOT_CONFIG, addConfigOptions, addExamples, addKubeconfig, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection } from '../cli/format.ts';
import { confirm } from '../cli/terminal.ts';

export function addRemove(program: Command): void {
  const command = program
    .command('remove')
    .description('take a dead worker or control plane out of the cluster, and out of etcd')
    .argument('[node]', "its name, or a control plane's address");
  setJob(addKubeconfig(addConfigOptions(command, REMOVE_OPTIONS, NODEBOOT_CONFIG)), removeJob);
  addExamples(command, 'nodeboot remove cp3 --dry-run', 'nodeboot remove worker-7 --yes');
}

function removeJob(command: Command): Job<Result> {
  let given: { node?: string; dryRun?: boolean } = {};
  return {
    async run(context, terminal) {
      const config = await readConfig(context, command, 'init');
      given = config.documents.NodebootConfiguration?.remove ?? {};
      const { remove } = await import('./remove.ts');
      const { kubeconfig } = command.opts<{ kubeconfig?: string }>();
      return remove(config, context, {
        kubeconfig,
        confirm: (question) => (terminal.settle(), confirm(question, context.signal)),
      });
    },
    text: ({ changes }) =>
      changesSection(given.dryRun ? 'This would' : 'Changes', changes) ||
      `The cluster has no Node and no member of etcd called ${given.node}; nothing changed.\n`,
  };
}
