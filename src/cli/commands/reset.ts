import type { Command } from 'commander';
import { RESET_OPTIONS } from '../../config/options.ts';
import type { ResetResult } from '../../commands/reset.ts';
import { KUBECONFIG_OPTION, addExamples, addOptions, readConfig, setJob } from '../command.ts';
import type { Job } from '../execute.ts';
import { changesSection, section } from '../format.ts';
import { confirm } from '../terminal.ts';

export function addReset(program: Command): void {
  const command = program
    .command('reset')
    .description("take this host out of its cluster: stop its pods, and remove its credentials and nodeboot's files")
    .option('--config <file>', 'a file with a ResetConfiguration, or - for standard input');
  addOptions(command, RESET_OPTIONS)
    .option(...KUBECONFIG_OPTION)
    .option('--root <folder>', 'remove only the files below this folder');
  addExamples(setJob(command, resetJob), 'nodeboot reset --dry-run', 'nodeboot reset --force');
}

function resetJob(command: Command): Job<ResetResult> {
  let dryRun = command.opts().dryRun === true;
  return {
    async run(context) {
      const config = await readConfig(context, command, 'reset', RESET_OPTIONS);
      dryRun ||= config.documents.ResetConfiguration?.dryRun === true;
      const { reset } = await import('../../commands/reset.ts');
      return reset(config, context, {
        kubeconfig: command.opts<{ kubeconfig?: string }>().kubeconfig,
        confirm: (question) => confirm(question, context.signal),
      });
    },
    recorded: () => !dryRun,
    text: ({ changes, left }) =>
      (changesSection(dryRun ? 'A reset would' : 'Changes', changes) || 'There is nothing to reset.\n') +
      section(
        'Left as it is',
        left.map((item) => [item]),
      ),
  };
}
