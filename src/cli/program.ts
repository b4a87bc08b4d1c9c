import { Command, CommanderError } from 'commander';
import manifest from 'nodeboot/package.json' with { type: 'json' };
import { NodebootError } from '../support/errors.ts';
import { arrangeArguments } from './arguments.ts';
import { addExamples } from './command.ts';
import { addBackup } from '../backup/backup.cli.ts';
import { addBake } from '../image/bake.cli.ts';
import { addBundle } from '../install/bundle.cli.ts';
import { addCerts } from '../certs/certs.cli.ts';
import { addCheck } from '../join/check.cli.ts';
import { addCompletion } from './completion.cli.ts';
import { addConfig } from '../config-tools/config.cli.ts';
import { addDaemon } from '../daemon/daemon.cli.ts';
import { addHollow } from '../hollow/hollow.cli.ts';
import { addInit } from '../init/init.cli.ts';
import { addInstall } from '../install/install.cli.ts';
import { addJoin } from '../join/join.cli.ts';
import { addKubeconfigUser } from '../certs/kubeconfig-user.cli.ts';
import { addRemove } from '../reset/remove.cli.ts';
import { addReset } from '../reset/reset.cli.ts';
import { addRestore } from '../backup/restore/restore.cli.ts';
import { addRollback } from '../upgrade/rollback/rollback.cli.ts';
import { addRollout } from '../rollout/rollout.cli.ts';
import { addStatus } from '../status/status.cli.ts';
import { addSupportBundle } from '../status/support-bundle.cli.ts';
import { addUpgrade } from '../upgrade/upgrade.cli.ts';
import { addUserData } from '../image/user-data.cli.ts';
import { addToken } from '../cluster/token.cli.ts';
import { addVersion } from './version.cli.ts';
import { groupedHelp } from './help.ts';
import { type Invocation, pathOf, setInvocation } from './invocation.ts';

const COMMANDS = new Map<string, (program: Command) => unknown>([
  ['init', addInit],
  ['join', addJoin],
  ['check', addCheck],
  ['status', addStatus],
  ['upgrade', addUpgrade],
  ['rollout', addRollout],
  ['rollback', addRollback],
  ['backup', addBackup],
  ['restore', addRestore],
  ['remove', addRemove],
  ['reset', addReset],
  ['support-bundle', addSupportBundle],
  ['hollow', addHollow],
  ['token', addToken],
  ['certs', addCerts],
  ['kubeconfig', addKubeconfigUser],
  ['config', addConfig],
  ['install', addInstall],
  ['bundle', addBundle],
  ['bake', addBake],
  ['user-data', addUserData],
  ['daemon', addDaemon],
  ['version', addVersion],
]);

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
  const [program, invocation] = [createProgram(args[0]), { ...given }];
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
    const job = { run: () => Promise.reject(failure as Error), text: () => '' };
    return execute(job, { json, verbose: false }, invocation);
  }
}

function usageError({ code, message }: CommanderError, program: Command, command: Command): NodebootError {
  // The value of a misspelt option may be a secret.
  const cause = message.replace(/^error: /, '').replace(/^(unknown option '[^=']*)=[^\n]*'/, "$1'");
  const hint = `See '${[program.name(), pathOf(command), '--help'].filter(Boolean).join(' ')}'.`;
  return new NodebootError('USAGE', code === 'commander.help' ? 'No command is given' : cause, hint);
}
