import type { Command } from 'commander';
import type { Config } from '../../config/config.ts';
import type { Fields } from '../../support/data.ts';
import { addConfigOptions, addExamples, readConfig, setJob } from '../command.ts';
import type { Job } from '../execute.ts';
import { JOIN_OPTIONS } from './join.ts';
import type { Context } from '../../run/run.ts';

export function addConfig(program: Command): Command {
  const group = program.command('config').description('check and print config files');
  addExamples(group, 'nodeboot config validate --config node.yaml', 'nodeboot config print join-defaults');

  const validate = group.command('validate').description('check the config, without looking at the host');
  setJob(addConfigOptions(validate, []), () => ({
    async run(context) {
      const config = await readConfig(context, validate);
      return { kinds: (await import('../../config/validate.ts')).validateConfig(config) };
    },
    text: ({ kinds }) => `Valid: ${kinds.join(', ')}\n`,
  }));
  addExamples(validate, 'nodeboot config validate --config node.yaml');

  const print = group
    .command('print')
    .description("print the config as files and join's options add up, with secrets masked");
  setJob(addConfigOptions(print, JOIN_OPTIONS), () => printJob((context) => readConfig(context, print)));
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

async function printJob(load: (context: Context) => Promise<Config>): Promise<Job<{ documents: Fields[] }>> {
  const { formatDocuments, withHeaders, withoutSecrets } = await import('../../config/print.ts');
  return {
    run: async (context) => ({ documents: withHeaders(withoutSecrets((await load(context)).documents, '<redacted>')) }),
    text: ({ documents }) => formatDocuments(documents),
  };
}
