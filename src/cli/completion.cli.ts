import { Argument, type Command } from 'commander';
import { addExamples, setJob } from './command.ts';

// @bomb.sh/tab's own script offers no file names, and passes the line to eval: a Tab after "> FILE" overwrites FILE.
const BASH_SCRIPT = `# bash completion for nodeboot
_nodeboot() {
  mapfile -t COMPREPLY < <("\${1/#\\~/$HOME}" __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -sf1)
}
complete -o default -F _nodeboot nodeboot
`;

export function addCompletion(program: Command): void {
  const command = program
    .command('completion')
    .description('print a script that completes commands and options')
    .addArgument(new Argument('<shell>', 'the shell').choices(['bash']));
  setJob(command, () => ({ run: () => Promise.resolve({ script: BASH_SCRIPT }), text: ({ script }) => script }));
  addExamples(command, 'source <(nodeboot completion bash)');
  program
    .command('__complete [words...]', { hidden: true })
    .action(async (words: string[]) => (await import('./completion.ts')).printCompletions(program, words));
}
