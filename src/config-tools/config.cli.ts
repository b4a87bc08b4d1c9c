import type { Command } from 'commander';
import { addConfigOptions, addExamples, addIgnored, commaList, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import type { Documents } from '../config/kinds.ts';
import type { Context } from '../engine/run.ts';
import { JOIN_OPTIONS } from '../join/join.cli.ts';
import { type Fields, digString } from '../support/data.ts';
import { addImages } from './images.cli.ts';

export function addConfig(program: Command): void {
  const group = program.command('config').description('check, print and migrate config files');
  addExamples(group, 'nodeboot config validate --config node.yaml', 'nodeboot config print join-defaults');

  const validate = group.command('validate').description('check a config as init and join would');
  setJob(addIgnored(addConfigOptions(validate, []), '--allow-experimental-api'), () => ({
    run: async (context) => (await import('./validate.ts')).validate(await readConfig(context, validate), context),
    text: ({ kinds }) => `Valid: ${kinds.join(', ')}\n`,
  }));
  addExamples(validate, 'nodeboot config validate --config node.yaml');

  addPrint(group);
  addMigrate(group);
  addImages(group);

  const schema = group.command('schema').description('print a JSON Schema of config files, for editors');
  setJob(schema, () => ({
    run: async () => ({ schema: (await import('./json-schema.ts')).configJsonSchema() }),
    text: (result) => `${JSON.stringify(result.schema, undefined, 2)}\n`,
  }));
  addExamples(schema, 'nodeboot config schema > nodeboot.schema.json');

  const below = (command: Command): Command[] => command.commands.flatMap((child) => [child, ...below(child)]);
  for (const command of below(group)) addIgnored(command, '--kubeconfig <file>');
}

function addPrint(group: Command): void {
  const print = group
    .command('print')
    .description("print the config as files and join's options add up, with secrets masked");
  setJob(addConfigOptions(print, JOIN_OPTIONS), () =>
    printJob(async (context) => (await readConfig(context, print)).documents),
  );
  addExamples(
    print,
    'nodeboot config print --config node.yaml --node-label pool=web',
    'nodeboot config print join-defaults > node.yaml',
    'nodeboot config print init-defaults --component-configs KubeletConfiguration,KubeProxyConfiguration',
  );
  for (const name of ['join', 'init', 'reset', 'upgrade'] as const) {
    const defaults = print.command(`${name}-defaults`).description(`print a config for ${name} to start from`);
    if (name === 'init' || name === 'join') {
      defaults.option(
        '--component-configs <kinds>',
        'add a KubeletConfiguration, a KubeProxyConfiguration or both',
        commaList,
      );
    }
    setJob(defaults, async () => {
      const { defaultDocuments } = await import('./print-defaults.ts');
      const { componentConfigs = [] } = defaults.opts<{ componentConfigs?: string[] }>();
      return printJob(() => defaultDocuments(name, componentConfigs));
    });
  }
}

async function printJob(
  load: (context: Context) => Documents | Promise<Documents>,
): Promise<Job<{ documents: Fields[] }>> {
  const { formatDocuments, withHeaders, withMaskedUrls, withoutSecrets } = await import('../config/print.ts');
  const { isSecretSetting } = await import('../support/redaction.ts');
  const mask = '<redacted>';
  const hideSetting = (_: string, item: unknown): unknown => {
    const name = digString(item, 'name');
    const value = digString(item, 'value');
    return name && value && isSecretSetting(name, value) ? { ...(item as Fields), value: mask } : item;
  };
  const masked = (documents: Documents): Documents =>
    JSON.parse(JSON.stringify(withMaskedUrls(withoutSecrets(documents, mask), mask), hideSetting)) as Documents;
  return {
    run: async (context) => ({
      documents: withHeaders(masked(await load(context))),
    }),
    text: ({ documents }) => formatDocuments(documents),
  };
}

function addMigrate(group: Command): void {
  const command = group
    .command('migrate')
    .description('print a config in the newest version of each kind, with its defaults')
    .requiredOption('--old-config <file>', 'the config file, or - for standard input')
    .option('--new-config <file>', 'write it there');
  setJob(addIgnored(command, '--allow-experimental-api'), async () => {
    const [{ migrate }, { formatDocuments }] = await Promise.all([
      import('./migrate.apply.ts'),
      import('../config/print.ts'),
    ]);
    const { newConfig } = command.opts<{ newConfig?: string }>();
    return {
      run: async (context) => migrate(await readConfig(context, command), context, newConfig || undefined),
      text: ({ documents = [] }) => formatDocuments(documents),
    };
  });
  addExamples(command, 'nodeboot config migrate --old-config old.yaml --new-config new.yaml');
}
