import { Command, CommanderError } from 'commander';
import { COMMANDS } from '../registry/commands.ts';
import { NodebootError } from '../support/errors.ts';
import { arrangeArguments } from './arguments.ts';
import { addExamples } from './command.ts';
import { addCompletion } from './completion.cli.ts';
import { groupedHelp } from './help.ts';
import { type Invocation, pathOf, setInvocation } from './invocation.ts';
import manifest from 'nodeboot/package.json' with { type: 'json' };

/** Declaring every command takes milliseconds, so a line whose `first` word names one gets that one alone. */
export function createProgram(first = ''): Command {
  const program = new Command('nodeboot')
    .description("Makes a Linux host a Kubernetes node. It takes kubeadm's flags, files and clusters.")
    .version(manifest.version)
    .enablePositionalOptions()
    .exitOverride()
    .configureHelp({ formatHelp: groupedHelp, subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: () => {} });
  const named = COMMANDS.get(first);
  for (const add of named ? [named] : [...COMMANDS.values(), addCompletion]) add(program);
  return addExamples(
    program,
    'nodeboot join 10.0.0.1:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HEX',
    'nodeboot status',
    'nodeboot join --help',
  );
}

/** Runs a command line, and gives its exit code. */
export async function runProgram(args: string[], given: Invocation): Promise<number> {
  const program = createProgram(args[0]);
  const invocation = { ...given };
  setInvocation(program.name(given.asKubeadm ? 'kubeadm' : 'nodeboot'), invocation);
  const { command, words } = arrangeArguments(program, args);
  try {
    await program.parseAsync(words, { from: 'user' });
    return invocation.exitCode ?? 0;
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return 0;
    const failure = error instanceof CommanderError ? usageError(error, program, command) : error;
    const json = !given.asKubeadm && /(^| )(-o ?=?|--output[ =])json( |$)/.test(args.join(' '));
    const { execute } = await import('./execute.ts');
    const takesStdout = (): boolean =>
      command.name() === 'backup' && words.some((word, at) => word === '-' && words[at - 1] !== '--config');
    const job = { run: () => Promise.reject(failure as Error), text: () => '', takesStdout };
    return execute(job, { json, verbose: false }, invocation);
  }
}

function usageError({ code, message }: CommanderError, program: Command, command: Command): NodebootError {
  // The value of a misspelt option may be a secret.
  const cause = message.replace(/^error: /, '').replace(/^(unknown option '[^=']*)=[^\n]*'/, "$1'");
  const hint = `See '${[program.name(), pathOf(command), '--help'].filter(Boolean).join(' ')}'.`;
  return new NodebootError('USAGE', code === 'commander.help' ? 'No command is given' : cause, hint);
}
