import type { Command } from 'commander';
import { DISCOVERY_OPTIONS, ENDPOINT_ARGUMENT, NODE_OPTIONS } from '../../config/options.ts';
import type { Result } from '../../run/run.ts';
import { CONFIG_OPTION, addExamples, addOptions, readConfig, setJob } from '../command.ts';
import { checksSection, factsSection } from '../format.ts';

const OPTIONS = [...DISCOVERY_OPTIONS, ...NODE_OPTIONS];

export function addCheck(program: Command): void {
  const command = program
    .command('check')
    .description('run the preflight checks of a join, and change nothing')
    .argument('[endpoint]', 'as for join; it is not contacted')
    .option(...CONFIG_OPTION);
  setJob<Result>(addOptions(command, OPTIONS), () => ({
    async run(context) {
      const config = await readConfig(context, command, undefined, [ENDPOINT_ARGUMENT, ...OPTIONS]);
      return (await import('../../commands/check.ts')).check(config, context);
    },
    text: (result) => `${report(result)}This host passes its checks.\n`,
    textOnFailure: report,
  }));
  addExamples(command, 'nodeboot check', 'nodeboot check --config node.yaml -o json');
}

const report = (result: Partial<Result>): string => factsSection(result) + checksSection(result);
