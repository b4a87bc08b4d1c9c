import type { Command } from 'commander';
import { addConfigOptions, addExamples, addKubeconfig, isDryRun, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection, section } from '../cli/format.ts';
import { addPhaseCommand, takePhase } from '../cli/phase.ts';
import { RESET_OPTIONS } from './reset.options.ts';
import type { ResetResult } from './reset.ts';

export function addReset(program: Command): void {
  const command = program
    .command('reset')
    .description("take this host out of its cluster: stop its pods, and remove its credentials and nodeboot's files");
  addExamples(setJob(withOptions(command), resetJob), 'nodeboot reset --dry-run', 'nodeboot reset --force');
  const phase = withOptions(addPhaseCommand(command, 'reset'));
  addExamples(
    setJob(phase, () => resetJob(phase, takePhase(phase, 'reset'))),
    'nodeboot reset phase remove-etcd-member',
  );
}

function withOptions(command: Command): Command {
  addConfigOptions(command, RESET_OPTIONS, { namedOnly: 'a file with a ResetConfiguration, or - for standard input' });
  return addKubeconfig(command).option('--root <folder>', 'remove only the files below this folder');
}

const resetJob = (command: Command, phase?: string): Job<ResetResult> => ({
  async run(context, { confirm }) {
    const config = await readConfig(context, command, 'reset');
    return (await import('./reset.ts')).reset(config, context, { ...command.opts(), phase, confirm });
  },
  recorded: () => !isDryRun(command),
  text: ({ changes, left }) =>
    (changesSection(isDryRun(command) ? 'A reset would' : 'Changes', changes) || 'There is nothing to reset.\n') +
    section('Left as it is', left),
});
