import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { NodebootError } from '../support/errors.ts';
import { addExamples, setJob } from './command.ts';
import { addBake } from './commands/bake.ts';
import { addCerts } from './commands/certs.ts';
import { addCheck } from './commands/check.ts';
import { addCompletion } from './commands/completion.ts';
import { addConfig } from './commands/config.ts';
import { addDaemon } from './commands/daemon.ts';
import { addHollow } from './commands/hollow.ts';
import { addImages } from './commands/images.ts';
import { addInit } from './commands/init.ts';
import { addJoin } from './commands/join.ts';
import { addReset } from './commands/reset.ts';
import { addStatus } from './commands/status.ts';
import { addUserData } from './commands/user-data.ts';
import { addToken } from './commands/token.ts';

const COMMANDS = new Map<string, (program: Command) => unknown>([
  ['init', addInit],
  ['join', addJoin],
  ['check', addCheck],
  ['status', addStatus],
  ['reset', addReset],
  ['hollow', addHollow],
  ['token', addToken],
  ['certs', addCerts],
  ['config', (program) => addImages(addConfig(program))],
  ['bake', addBake],
  ['user-data', addUserData],
  ['daemon', addDaemon],
]);

/** Declaring every command takes milliseconds, so a line whose `first` word names one gets that one alone. */
export function createProgram(first = ''): Command {
  const program = new Command('nodeboot')
    .description("Makes a Linux host a Kubernetes node. It takes kubeadm's flags, files and clusters.")
    .version(manifest.version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: () => {} });
  const named = COMMANDS.get(first);
  for (const add of named ? [named] : [...COMMANDS.values(), addCompletion]) add(program);
  setJob(program.command('version').description("print nodeboot's version"), () => ({
    run: () => Promise.resolve({ version: manifest.version }),
    text: ({ version }) => `${version}\n`,
  }));
  return addExamples(
    program,
    'nodeboot join 10.0.0.1:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HEX',
    'nodeboot status',
    'nodeboot join --help',
  );
}

/** Runs a command line, and leaves its exit code in `process.exitCode`. */
export async function runProgram(args: string[]): Promise<void> {
  const program = createProgram(args[0]);
  try {
    await program.parseAsync(fromGoSyntax(program, args), { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return;
    const failure = error instanceof CommanderError ? usageError(error, commandOf(program, args)) : error;
    const json = /(^| )(-o ?=?|--output[ =])json( |$)/.test(args.join(' '));
    const { execute } = await import('./execute.ts');
    const job = { run: () => Promise.reject(failure as Error), text: () => '' };
    process.exitCode = await execute(job, { json, verbose: false });
  }
}

function usageError({ code, message }: CommanderError, command: Command): NodebootError {
  const path = [];
  for (let at: Command | null = command; at; at = at.parent) path.unshift(at.name());
  // The value of a misspelt option may be a secret.
  const cause = message.replace(/^error: /, '').replace(/^(unknown option '[^=']*)=[^\n]*'/, "$1'");
  const hint = `See '${path.join(' ')} --help'.`;
  return new NodebootError('USAGE', code === 'commander.help' ? 'No command is given' : cause, hint);
}

const commandOf = (program: Command, args: string[]): Command =>
  args.reduce((command, word) => command.commands.find((child) => child.name() === word) ?? command, program);

/** kubeadm's scripts write `--force=true`, `--dry-run=false` and `-v=5`, and may put the log level before the command. */
function fromGoSyntax(program: Command, args: string[]): string[] {
  const switches = commandOf(program, args)
    .options.filter((option) => option.isBoolean())
    .flatMap(({ long, short }) => [long, short]);
  const words = args.flatMap((word) => {
    const [, name = '', value = ''] = /^(--?[\w-]+)=(.*)$/s.exec(word) ?? [];
    if (switches.includes(name) && /^(true|false)$/i.test(value)) return /^t/i.test(value) ? [name] : [];
    return name.length === 2 ? [name, value] : [word];
  });
  const leading = /^--?v$/.test(words[0] ?? '') ? 2 : Number(/^(--v=|-v)\d+$|^--verbose$/.test(words[0] ?? ''));
  return [...words.slice(leading), ...words.slice(0, leading)];
}
