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
  const health = [
    kubelet && [
      'kubelet',
      `${kubelet.running ? `running (process ${kubelet.pid})` : 'not running'}, ${kubelet.enabled ? '' : 'not '}enabled`,
    ],
    node && ['Node', `${node.ready ? 'Ready' : 'not Ready'} at ${node.server}`],
  ].filter((row) => row !== undefined);
  const lifetimes = certificates.map(({ path, expiresAt, daysLeft }) => [
    path,
    expiresAt,
    daysLeft < 0 ? 'expired' : `${daysLeft} days left`,
  ]);
  return (
    factsSection(result) +
    section('Health', health) +
    section('Certificates', lifetimes) +
    changesSection('Drift', result.drift)
  );
}
