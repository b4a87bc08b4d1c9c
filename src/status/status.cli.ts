import type { Command } from 'commander';
import { NODEBOOT_CONFIG, addConfigOptions, addExamples, readConfig, setJob } from '../cli/command.ts';
import { factsSection, section } from '../cli/format.ts';
import type { Result } from '../engine/run.ts';
import { parseDuration } from '../support/duration.ts';
import { cut } from '../support/text.ts';
import { STATUS_OPTIONS } from './status.options.ts';
import type { Status } from './status.ts';

export function addStatus(program: Command): void {
  const command = program
    .command('status')
    .description('find what is wrong with this node, and the step that fixes it; exit 7 on a problem')
    .option('--root <folder>', 'look only at the files below this folder');
  addConfigOptions(command, STATUS_OPTIONS, NODEBOOT_CONFIG);
  setJob<Result & Status>(command, () => ({
    async run(context) {
      const { status } = await import('./status.ts');
      const { timeout = '' } = (await readConfig(context, command, 'join')).documents.NodebootConfiguration ?? {};
      return status(context, { timeoutMs: parseDuration(timeout) });
    },
    text: (result) => `${report(result)}No drift and no problems.\n`,
    textOnFailure: report,
  }));
  addExamples(command, 'nodeboot status', 'nodeboot status -o json');
}

function report(result: Partial<Result & Status>): string {
  const { probes = [], certificates = [], options } = result;
  const left = (days: number): string => (days < 0 ? 'expired' : `${days} days left`);
  const lifetimes = certificates.map(({ path, expiresAt, daysLeft }) => [path, expiresAt, left(daysLeft)]);
  // The error has each cause in full.
  const health = probes.map(({ name, outcome, observed, causedBy }) =>
    causedBy ? ['-', name, `follows from ${causedBy}`] : [outcome, name, cut(observed, 100)],
  );
  const given = options?.map(({ name, value, source }) => [`${name} ${value}`.trim(), `(${source})`]) ?? [];
  const shown = section('Options', options?.length === 0 ? ['None'] : given);
  return factsSection(result) + shown + section('Certificates', lifetimes) + section('Health', health);
}
