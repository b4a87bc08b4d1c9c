import { Argument, type Command } from 'commander';
import { addExamples, setJob } from '../command.ts';

export function addCompletion(program: Command): void {
  const command = program
    .command('completion')
    .description('print a script that completes commands and options')
    .addArgument(new Argument('<shell>', 'the shell').choices(['bash']));
  setJob(command, () => ({
    run: async () => ({ script: (await import('../completion.ts')).bashCompletion(program) }),
    text: ({ script }) => script,
  }));
  addExamples(command, 'source <(nodeboot completion bash)');
}
