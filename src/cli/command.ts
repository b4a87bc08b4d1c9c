import { type Command, Option } from 'commander';
import type { Config } from '../config/config.ts';
import {
  type Command as ConfigCommand,
  ENDPOINT_ARGUMENT,
  type OptionRule,
  type OptionValues,
  longNameOf,
} from '../config/options.ts';
import type { Context } from '../run/run.ts';
import type { Job, Presentation } from './execute.ts';

const CONFIG_FILES = 'a config file, or - for standard input (default: /etc/nodeboot/config.yaml and config.d)';

export const addKubeconfig = (command: Command): Command =>
  command.option('--kubeconfig <file>', "an administrator's kubeconfig (default: this control plane's)");

const sourcesOf = new WeakMap<Command, { rules: OptionRule[]; hasDefaultFiles: boolean }>();

export const repeatable = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/**
 * Adds `--config` and the options that stand for pieces of a config. `namedOnly` describes the file for a command that
 * reads no other: a reset, for one, must work on a host whose config is broken.
 */
export function addConfigOptions(command: Command, rules: OptionRule[], more?: { namedOnly: string }): Command {
  sourcesOf.set(command, { rules, hasDefaultFiles: !more });
  return addOptions(command.option('--config <file>', more?.namedOnly ?? CONFIG_FILES), rules);
}

export function addOptions(command: Command, rules: OptionRule[]): Command {
  // A phase's name and the endpoint are one list of arguments.
  if (rules.includes(ENDPOINT_ARGUMENT) && command.registeredArguments.length === 0)
    command.argument('[endpoint]', ENDPOINT_ARGUMENT.description);
  for (const { flags, description, collect } of rules.filter((rule) => rule !== ENDPOINT_ARGUMENT)) {
    const option = new Option(flags, description);
    command.addOption(collect ? option.argParser(repeatable) : option);
  }
  return command;
}

export const addExamples = (command: Command, ...examples: string[]): Command =>
  command.addHelpText('after', `\nExamples:\n${examples.map((line) => `  ${line}`).join('\n')}`);

type Load<R extends object> = (command: Command) => Promise<Job<R>> | Job<R>;

/** Gives a command the options that all have, and the job that it runs. `load` imports only what that job needs. */
export function setJob<R extends object>(command: Command, load: Load<R>): Command {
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

/** The options that were given, by long name, and the command's first argument as ENDPOINT. */
export function optionValues(command: Command): OptionValues {
  const values = command.opts<OptionValues>();
  const given = command.options.map((option) => [longNameOf(option.flags), values[option.attributeName()]] as const);
  return { ...Object.fromEntries(given), ENDPOINT: command.args[0] };
}

/** The config files, the environment and the options, merged. */
export async function readConfig(context: Context, command: Command, kind?: ConfigCommand): Promise<Config> {
  const { rules, hasDefaultFiles } = sourcesOf.get(command)!;
  const { buildConfig } = await import('../config/config.ts');
  const { readConfigFiles } = await import('../observe/config-files.ts');
  const named = command.opts<{ config?: string }>().config;
  const isWanted = hasDefaultFiles || named;
  const files =
    named === '-' ? [await readStandardInput()] : isWanted ? await readConfigFiles(context.host, named) : [];
  return buildConfig(kind, { files, rules, options: optionValues(command), env: context.env });
}

async function readStandardInput(): Promise<{ name: string; bytes: Buffer }> {
  const { readAtMost } = await import('../host/files.ts');
  const { MAX_CONFIG_BYTES } = await import('../config/decode.ts');
  return { name: 'stdin', bytes: await readAtMost(process.stdin, MAX_CONFIG_BYTES + 1) };
}
