import type { Command } from 'commander';
import type { Result } from '../../run/run.ts';
import type { Status } from '../../commands/status.ts';
import { addExamples, setJob } from '../command.ts';
import { changesSection, factsSection, section } from '../format.ts';

export function addStatus(program: Command): void {
  const command = program
    .command('status')
    .description("show the node's facts, drift, health and certificates; exit 7 on a problem")
    .option('--root <folder>', 'look only at the files below this folder');
  setJob<Result & Status>(command, () => ({
    run: async (context) => (await import('../../commands/status.ts')).status(context),
    text: (result) => `${report(result)}No drift and no problems.\n`,
    textOnFailure: report,
  }));
  addExamples(command, 'nodeboot status', 'nodeboot status -o json');
}

function report(result: Partial<Result & Status>): string {
  const { kubelet, node, certificates = [] } = result;
  const state = kubelet?.running ? `running (process ${kubelet.pid})` : 'not running';
  const health = [
    ...(kubelet ? [['kubelet', `${state}, ${kubelet.enabled ? '' : 'not '}enabled`]] : []),
    ...(node ? [['Node', `${node.ready ? 'Ready' : 'not Ready'} at ${node.server}`]] : []),
  ];
  const left = (days: number): string => (days < 0 ? 'expired' : `${days} days left`);
  const lifetimes = certificates.map(({ path, expiresAt, daysLeft }) => [path, expiresAt, left(daysLeft)]);
  const sections = section('Health', health) + section('Certificates', lifetimes);
  return factsSection(result) + sections + changesSection('Drift', result.drift);
}
