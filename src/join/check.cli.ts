import type { Command } from 'commander';
import { addConfigOptions, addExamples, readConfig, setJob } from '../cli/command.ts';
import { checksSection, factsSection } from '../cli/format.ts';
import { CONTROL_PLANE_JOIN_OPTIONS } from '../config/cluster-options.ts';
import { DISCOVERY_OPTIONS, ENDPOINT_ARGUMENT, NODE_OPTIONS } from '../config/options.ts';
import type { Result } from '../engine/run.ts';

export function addCheck(program: Command): void {
  const command = program
    .command('check')
    .description('run the preflight checks of a join or an init; it contacts no cluster and changes nothing');
  const ofControlPlane = CONTROL_PLANE_JOIN_OPTIONS.map((rule) => ({ ...rule, kind: 'JoinConfiguration' as const }));
  setJob<Result>(
    addConfigOptions(command, [ENDPOINT_ARGUMENT, ...DISCOVERY_OPTIONS, ...ofControlPlane, ...NODE_OPTIONS]),
    () => ({
      run: async (context) => (await import('./check.ts')).check(await readConfig(context, command), context),
      text: (result) => `${report(result)}This host passes its checks.\n`,
      textOnFailure: report,
    }),
  );
  addExamples(command, 'nodeboot check', 'nodeboot check --control-plane', 'nodeboot check --config node.yaml -o json');
}

const report = (result: Partial<Result>): string => factsSection(result) + checksSection(result);
