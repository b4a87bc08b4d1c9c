import { type Command, Option } from 'commander';
import type { Config } from '../config/config.ts';
import { type Command as ConfigCommand, type OptionRule, type OptionValues, longNameOf } from '../config/options.ts';
import type { Context } from '../run/run.ts';
import type { Job, Presentation } from './execute.ts';

export const CONFIG_OPTION = [
  '--config <file>',
  'a config file, or - for standard input (default: /etc/nodeboot/config.yaml and config.d)',
] as const;

export const KUBECONFIG_OPTION = [
  '--kubeconfig <file>',
  "an administrator's kubeconfig (default: this control plane's)",
] as const;

export function addOptions(command: Command, rules: OptionRule[]): Command {
  for (const { flags, description, collect } of rules) {
    const option = new Option(flags, description);
    command.addOption(
      collect ? option.argParser((value: string, earlier: string[] = []) => [...earlier, value]) : option,
    );
  }
  return command;
}

export const addExamples = (command: Command, ...examples: string[]): Command =>
  command.addHelpText('after', `\nExamples:\n${examples.map((line) => `  ${line}`).join('\n')}`);

/** Gives a command the options that all have, and the job that it runs. `load` imports only what that job needs. */
export function setJob<R extends object>(
  command: Command,
  load: (command: Command) => Promise<Job<R>> | Job<R>,
): Command {
  return addCommonOptions(command).action(async () => {
    const presentation = presentationOf(command);
    const [{ execute }, job] = await Promise.all([import('./execute.ts'), load(command)]);
    process.exitCode = await execute(job, presentation);
  });
}

export const addCommonOptions = (command: Command): Command =>
  command
    .addOption(new Option('-o, --output <format>', 'the form of the result').choices(['text', 'json']).default('text'))
    .option('--verbose', 'show each fact and change, and stack traces')
    .addOption(new Option('-v, --v <level>', "kubeadm's log level; 1 or more means --verbose").hideHelp());

export function presentationOf(command: Command): Presentation {
  const { output, verbose, v, root } = command.opts<{ output: string; verbose?: boolean; v?: string; root?: string }>();
  // An unset variable in a script must not turn "--root $DIR" into a run on this host.
  if (root === '') command.error('error: --root is empty');
  return { json: output === 'json', verbose: verbose === true || Number(v) > 0, root };
}

/** The options that were given, by long name. */
export function optionValues(command: Command): OptionValues {
  const values = command.opts<OptionValues>();
  return Object.fromEntries(
    command.options.map((option) => [longNameOf(option.flags), values[option.attributeName()]]),
  );
}

/** The config files, the environment and the options, merged. The command's first argument is given as ENDPOINT. */
export async function readConfig(
  context: Context,
  command: Command,
  kind: ConfigCommand | undefined,
  rules: OptionRule[],
  // A reset must work on a host whose config is broken, so it reads only a file that it is given.
  { namedOnly = kind === 'reset' } = {},
): Promise<Config> {
  const [{ buildConfig }, { readConfigFiles }] = await Promise.all([
    import('../config/config.ts'),
    import('../observe/config-files.ts'),
  ]);
  const options: OptionValues = { ...optionValues(command), ENDPOINT: command.args[0] };
  const named = options['--config'] as string | undefined;
  const files =
    named === '-' ? [await readStandardInput()] : namedOnly && !named ? [] : await readConfigFiles(context.host, named);
  return buildConfig(kind, { files, rules, options, env: context.env });
}

async function readStandardInput(): Promise<{ name: string; bytes: Buffer }> {
  const [{ readAtMost }, { MAX_CONFIG_BYTES }] = await Promise.all([
    import('../host/files.ts'),
    import('../config/decode.ts'),
  ]);
  return { name: 'stdin', bytes: await readAtMost(process.stdin, MAX_CONFIG_BYTES + 1) };
}
