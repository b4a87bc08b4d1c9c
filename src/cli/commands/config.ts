import type { Command } from 'commander';
import type { Config } from '../../config/config.ts';
import { ENDPOINT_ARGUMENT } from '../../config/options.ts';
import type { Fields } from '../../support/data.ts';
import { CONFIG_OPTION, addExamples, addOptions, readConfig, setJob } from '../command.ts';
import type { Job } from '../execute.ts';
import { JOIN_OPTIONS } from './join.ts';

export function addConfig(program: Command): Command {
  const group = program.command('config').description('check and print config files');
  addExamples(group, 'nodeboot config validate --config node.yaml', 'nodeboot config print join-defaults');

  const validate = group
    .command('validate')
    .description('check the config, without looking at the host')
    .option(...CONFIG_OPTION);
  setJob(validate, () => ({
    async run(context) {
      const config = await readConfig(context, validate, undefined, []);
      return { kinds: (await import('../../config/validate.ts')).validateConfig(config) };
    },
    text: ({ kinds }) => `Valid: ${kinds.join(', ')}\n`,
  }));
  addExamples(validate, 'nodeboot config validate --config node.yaml');

  const print = group
    .command('print')
    .description("print the config as files and join's options add up, with secrets masked")
    .option(...CONFIG_OPTION);
  addOptions(print.argument('[endpoint]', ENDPOINT_ARGUMENT.description), JOIN_OPTIONS);
  setJob(print, () =>
    printJob((context) => readConfig(context, print, undefined, [ENDPOINT_ARGUMENT, ...JOIN_OPTIONS])),
  );
  addExamples(
    print,
    'nodeboot config print --config node.yaml --node-label pool=web',
    'nodeboot config print join-defaults > node.yaml',
  );
  for (const command of ['join', 'init', 'reset'] as const) {
    const defaults = print.command(`${command}-defaults`).description(`print a config for ${command} to start from`);
    setJob(defaults, () => printJob(async () => (await import('../../config/defaults.ts')).defaultConfig(command)));
  }

  const schema = group.command('schema').description('print a JSON Schema of config files, for editors');
  setJob(schema, () => ({
    run: async () => ({ schema: (await import('../../config/json-schema.ts')).configJsonSchema() }),
    text: (result) => `${JSON.stringify(result.schema, undefined, 2)}\n`,
  }));
  addExamples(schema, 'nodeboot config schema > nodeboot.schema.json');
  return group;
}

async function printJob(
  load: (context: Parameters<Job<object>['run']>[0]) => Promise<Config>,
): Promise<Job<{ documents: Fields[] }>> {
  const { formatDocuments, withHeaders, withoutSecrets } = await import('../../config/print.ts');
  return {
    run: async (context) => ({ documents: withHeaders(withoutSecrets((await load(context)).documents, '<redacted>')) }),
    text: ({ documents }) => formatDocuments(documents),
  };
}
