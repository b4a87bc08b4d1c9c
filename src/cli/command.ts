import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Config } from '../config/config.ts';
import type { Documents } from '../config/kinds.ts';
import {
  type Command as ConfigCommand,
  ENDPOINT_ARGUMENT,
  MAIN_KIND,
  type OptionRule,
  type OptionValues,
  commaSeparated,
  longNameOf,
} from '../config/options.ts';
import type { Context } from '../engine/run.ts';
import { dig } from '../support/data.ts';
import type { Job, Presentation } from './execute.ts';
import { invocationOf, pathOf } from './invocation.ts';

const CONFIG_FILES = 'a config file, or - for standard input (default: /etc/nodeboot/config.yaml and config.d)';

/** For a command that reads no config unless one is named. */
export const NODEBOOT_CONFIG = { namedOnly: 'a file with a NodebootConfiguration, or - for standard input' };

export const addKubeconfig = (command: Command): Command =>
  command.option('--kubeconfig <file>', "an administrator's kubeconfig (default: this control plane's)");

export const addKubeconfigDir = (command: Command): Command =>
  command.option('--kubeconfig-dir <folder>', 'where the kubeconfigs go (default: /etc/kubernetes)', (path) =>
    resolve(path),
  );

const sourcesOf = new WeakMap<Command, { rules: OptionRule[]; hasDefaultFiles: boolean }>();
const configs = new WeakMap<Command, Config>();

export const repeatable = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const commaList = (value: string, earlier: string[] = []): string[] => [...earlier, ...commaSeparated([value])];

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
  for (const { flags, description, collect } of rules.filter((rule) => rule.flags.startsWith('-'))) {
    const option = new Option(flags, description);
    command.addOption(collect ? option.argParser(repeatable) : option);
  }
  return command;
}

/** The sections at the end of each command's help, which commander does not give back. */
export const sectionsOf = new WeakMap<Command, Record<string, string[]>>();

export function addSection(command: Command, title: string, lines: string[]): Command {
  sectionsOf.set(command, { ...sectionsOf.get(command), [title]: lines });
  return command.addHelpText('after', `\n${title}:\n${lines.map((line) => `  ${line}`).join('\n')}`);
}

export const addExamples = (command: Command, ...lines: string[]): Command => addSection(command, 'Examples', lines);

type Load<R extends object> = (command: Command) => Promise<Job<R>> | Job<R>;

const FORMATS = ['text', 'json'];

/** For a command that has an output type of kubeadm's. */
export const OBJECT_FORMATS = [
  ...FORMATS,
  'yaml',
  'jsonpath=TEMPLATE',
  'jsonpath-as-json=TEMPLATE',
  'jsonpath-file=FILE',
];

/** Gives a command the options that all have, and the job that it runs. `load` imports only what that job needs. */
export function setJob<R extends object>(command: Command, load: Load<R>, formats = FORMATS): Command {
  addCommonOptions(command, formats).addOption(
    new Option('--rootfs <folder>', 'act on the host whose root is mounted at this folder')
      .argParser(readFolder)
      .conflicts('root')
      .hideHelp(),
  );
  if (formats === OBJECT_FORMATS) {
    addIgnored(command, '--show-managed-fields').addOption(
      new Option(
        '--allow-missing-template-keys [boolean]',
        'let a jsonpath name what is absent (default: true)',
      ).hideHelp(),
    );
  }
  return command.action(async () => {
    refuseLostOptions(command);
    const invocation = invocationOf(command);
    const presentation = presentationOf(command);
    const [{ execute }, own] = await Promise.all([import('./execute.ts'), load(command)]);
    const isKubeadms = invocation.asKubeadm || !FORMATS.includes(command.opts<{ output: string }>().output);
    const job = isKubeadms ? (await import('./kubeadm/job.ts')).asKubeadmJob(own, command) : own;
    invocation.exitCode = await execute(job, { ...presentation, json: presentation.json && !job.isJson }, invocation);
  });
}

/** A line such as `init --dry-run -- phase` cannot be arranged, and would run the subcommand without the option. */
function refuseLostOptions(command: Command): void {
  const { parent } = command;
  const lost = parent?.options.find((option) => parent.getOptionValueSource(option.attributeName()) === 'cli');
  if (lost) command.error(`error: ${lost.long} must come after "${command.name()}" here`);
}

function readFolder(path: string): string {
  if (path && statSync(path, { throwIfNoEntry: false })?.isDirectory()) return resolve(path);
  throw new InvalidArgumentError('There is no such folder.');
}

export function addCommonOptions(command: Command, formats = FORMATS): Command {
  const output = new Option('-o, --output <format>', 'the form of the result').choices(formats).default('text');
  output.argParser((format) => {
    const nameOf = (text: string): string => text.replace(/=.*/s, '=');
    if (formats.map(nameOf).includes(nameOf(format))) return format;
    throw new InvalidArgumentError(`Allowed choices are ${formats.join(', ')}.`);
  });
  return addIgnored(command, '--vmodule <levels>')
    .addOption(output)
    .option('--verbose', 'show each fact and change, and stack traces')
    .addOption(new Option('-v, --v <level>', "kubeadm's log level; 1 or more means --verbose").hideHelp());
}

/** Options that kubeadm takes here, and that change nothing. */
export const addIgnored = (command: Command, ...flags: string[]): Command =>
  flags.reduce((to, flag) => to.addOption(new Option(flag).hideHelp()), command);

export function presentationOf(command: Command): Presentation {
  const { output, verbose, v, root, rootfs } = command.opts<Partial<Record<string, string>>>();
  // An unset variable in a script must not turn "--root $DIR" into a run on this host.
  if (root === '') command.error('error: --root is empty');
  return { json: output === 'json', verbose: verbose !== undefined || Number(v) > 0, root, rootfs };
}

/** The options that were given, by long name, and the command's first argument as ENDPOINT, VERSION and ARGUMENT. */
export function optionValues(command: Command): OptionValues {
  const values = command.opts<OptionValues>();
  const given = command.options.map((option) => [longNameOf(option.flags), values[option.attributeName()]] as const);
  const [first] = command.args;
  return { ...Object.fromEntries(given), ENDPOINT: first, VERSION: first, ARGUMENT: first || undefined };
}

/**
 * The config files, the environment and the options, merged. `kind` chooses the kubeadm document that holds the
 * command's options and timeouts: `init` for a command about a control plane, and `join` for one about any node.
 */
export async function readConfig(context: Context, command: Command, kind?: ConfigCommand): Promise<Config> {
  const { rules = [], hasDefaultFiles } = sourcesOf.get(command) ?? {};
  const { buildConfig } = await import('../config/config.ts');
  const { readConfigInTime } = await import('./read-config.ts');
  const { oldConfig, config: named = oldConfig } = command.opts<{ config?: string; oldConfig?: string }>();
  const isWanted = hasDefaultFiles || named || oldConfig !== undefined;
  const files = isWanted ? await readConfigInTime(context, named, command.opts<{ timeout?: string }>().timeout) : [];
  const config = buildConfig(kind, {
    files,
    rules,
    options: optionValues(command),
    env: context.env,
    path: pathOf(command),
  });
  configs.set(command, config);
  return config;
}

/** nodeboot's own fields in the config that the command has read, for wording its result. */
export const ownFieldsOf = (command: Command): NonNullable<Documents['NodebootConfiguration']> =>
  configs.get(command)?.documents.NodebootConfiguration ?? {};

/** Whether `--dry-run` was given, as the option or as its field in the config that the command has read. */
export function isDryRun(command: Command): boolean {
  const config = configs.get(command);
  const rule = sourcesOf.get(command)?.rules.find(({ flags }) => flags === '--dry-run');
  if (!config || !rule) return command.opts().dryRun === true;
  return dig(config.documents[rule.kind ?? MAIN_KIND[config.command]], ...String(rule.field).split('.')) === true;
}
