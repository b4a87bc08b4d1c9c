import type { Command } from 'commander';
import { addCommonOptions, addExamples, presentationOf, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection } from '../cli/format.ts';
import type { Context, Result } from '../engine/run.ts';
import { dig, parseJson } from '../support/data.ts';
import { RESULT_FILE } from '../support/paths.ts';
import { type ReconcileReport, STOPPED_WITHIN_MS, announceDeadline as onDeadline } from './report.ts';

export function addDaemon(program: Command): void {
  const daemon = program
    .command('daemon')
    .description('join as /etc/nodeboot says, then keep the node reconciled with it; run by nodeboot.service');
  // It runs no job, since the code for jobs would then stay in memory.
  addCommonOptions(daemon).action(async () => {
    const { json, verbose } = presentationOf(daemon);
    const { passes } = await (await import('./supervisor/run.ts')).runDaemon(verbose);
    if (json) process.stdout.write(`${JSON.stringify({ schemaVersion: 1, ok: true, passes }, undefined, 2)}\n`);
  });
  addExamples(daemon, 'systemctl enable --now nodeboot', 'nodeboot daemon pass --verbose');
  const unit = daemon.command('unit').description('print nodeboot.service, for a host that has no package of nodeboot');
  setJob(unit, () => ({
    run: async () => {
      const { renderDaemonUnit } = await import('../node/daemon-unit.render.ts');
      const { ownCommand } = await import('../host/own-command.ts');
      return { unit: renderDaemonUnit(await ownCommand()) };
    },
    text: (result) => result.unit,
  }));
  addExamples(unit, 'nodeboot daemon unit > /etc/systemd/system/nodeboot.service');
  const pass = daemon.command('pass').description('reconcile this node once, and exit');
  setJob(pass.option('--join-only', 'stop once this host is a node'), reconcileJob);
  const approve = daemon
    .command('approve')
    .description("decide on kubelets' requests for serving certificates, until it is stopped; run by the daemon");
  setJob(approve, () => ({
    run: async (context) => (await import('../certs/serving-approver.apply.ts')).approveServingCertificates(context),
    text: () => '',
  }));
  const network = daemon
    .command('network')
    .description("keep the built-in pod network's routes, until it is stopped; run by the daemon");
  setJob(network, () => ({
    run: async (context) => (await import('../network/agent.apply.ts')).keepPodNetwork(context),
    text: () => '',
  }));
  const groups = daemon
    .command('groups')
    .description('approve joins, give roles and delete dead Nodes, until it is stopped; run by the daemon');
  setJob(groups, () => ({
    run: async (context) => (await import('../groups/groups.ts')).serveGroups(context),
    text: () => '',
  }));
  const stopped = daemon
    .command('stopped')
    .description('note on the Node that no daemon runs; run by nodeboot.service');
  setJob(stopped, () => ({
    async run(context) {
      const { createPublisher } = await import('./publisher.ts');
      const { runCommand } = await import('../engine/run.ts');
      return runCommand(context, STOPPED_WITHIN_MS, (run) =>
        createPublisher(run.host.target, run.connect)('stopped', run.signal),
      );
    },
    text: () => '',
  }));
  const catchUp = daemon
    .command('catch-up')
    .description('update the nodes that have missed a rollout; run by the daemon of a control plane');
  setJob(catchUp, () => ({
    async run(context, terminal) {
      const progress = await (await import('../rollout/rollout.cli.ts')).progressOn(terminal);
      return (await import('../rollout/catch-up.ts')).rolloutCatchUp(context, progress);
    },
    text: () => '',
  }));
}

function reconcileJob(command: Command): Job<Result & { daemon: ReconcileReport }> {
  let isRecorded = true;
  return {
    async run(context) {
      const result = await (await import('./reconcile.ts')).reconcileOnce({ ...context, onDeadline }, command.opts());
      isRecorded = result.changed || (result.daemon.phase === 'member' && (await lastRunFailed(context)));
      return result;
    },
    recorded: () => isRecorded,
    text: ({ changes, nodeName, daemon: { problems } }) =>
      `${changesSection('Changes', changes)}${problems.join('\n') || `${nodeName} is as configured.`}\n`,
  };
}

// A reconcile with nothing to do keeps the join's result file, but replaces the result of a failure that is over.
async function lastRunFailed({ host }: Context): Promise<boolean> {
  return dig(parseJson((await host.target.read(RESULT_FILE)) ?? ''), 'ok') !== true;
}
