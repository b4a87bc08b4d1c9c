import type { Command } from 'commander';
import { NODEBOOT_CONFIG, addConfigOptions, addExamples, addKubeconfig, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { factsSection, section } from '../cli/format.ts';
import type { Result } from '../engine/run.ts';
import { parseDuration } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { cut } from '../support/text.ts';
import type { ClusterStatus } from './cluster/cluster-status.ts';
import { STATUS_OPTIONS } from './status.options.ts';
import type { Status } from './status.ts';

export function addStatus(program: Command): void {
  const command = program
    .command('status')
    .description('find what is wrong with this node or the cluster, and the step that fixes it; exit 7 on a problem')
    .option('--root <folder>', 'look only at the files below this folder');
  addKubeconfig(addConfigOptions(command, STATUS_OPTIONS, NODEBOOT_CONFIG));
  addExamples(setJob(command, statusJob), 'nodeboot status', 'nodeboot status -o json', 'nodeboot status --cluster');
}

function statusJob(command: Command): Job<Result & (Status | ClusterStatus)> {
  let format = report as (result: object) => string;
  let allIsWell = 'No drift and no problems.';
  return {
    async run(context) {
      const { timeout = '', status } =
        (await readConfig(context, command, 'join')).documents.NodebootConfiguration ?? {};
      const { kubeconfig, root } = command.opts<{ kubeconfig?: string; root?: string }>();
      const timeoutMs = parseDuration(timeout);
      if (!status?.cluster && !kubeconfig) return (await import('./status.ts')).status(context, { timeoutMs });
      if (root) throw new NodebootError('USAGE', '--root looks only at files, and not at a cluster', 'Leave it out.');
      format = (await import('./cluster/report.cli.ts')).clusterText;
      allIsWell = 'No node has a problem.';
      return (await import('./cluster/cluster-status.ts')).clusterStatus(context, { kubeconfig, timeoutMs });
    },
    text: (result) => `${format(result)}${allIsWell}\n`,
    textOnFailure: (partial) => format(partial),
  };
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
