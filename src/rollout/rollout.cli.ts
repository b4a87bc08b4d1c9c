import type { Command } from 'commander';
import {
  NODEBOOT_CONFIG,
  addConfigOptions,
  addExamples,
  addKubeconfig,
  isDryRun,
  ownFieldsOf,
  presentationOf,
  readConfig,
  setJob,
} from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { checksSection } from '../cli/format.ts';
import { invocationOf } from '../cli/invocation.ts';
import type { Terminal } from '../cli/terminal.ts';
import type { OptionRule } from '../config/options.ts';
import { parseDuration } from '../support/duration.ts';
import type { ProgressListener } from './coordinator/coordinator.ts';
import type { RolloutResult } from './result.ts';
import { HISTORY_OPTIONS, REBOOT_OPTIONS, RESTART_OPTIONS, ROLLOUT_OPTIONS, UNDO_OPTIONS } from './rollout.options.ts';
import type { HistoryResult } from './status.ts';
import { RESTARTABLE } from './task.ts';

const FILE = { namedOnly: 'a file with a KubeletConfiguration or a ClusterConfiguration, or - for standard input' };

export function addRollout(program: Command): void {
  const command = program
    .command('rollout')
    .description('take a new version, settings, files or containerd to every node through its daemon, or apply add-ons')
    .argument('[version]', 'such as 1.34.3');
  addExamples(
    setRolloutJob(command, ROLLOUT_OPTIONS, 'rollout', FILE),
    'nodeboot rollout 1.34.3 --dry-run',
    'nodeboot rollout 1.34.3 --max-unavailable 10% --yes',
    'nodeboot rollout --config kubelet.yaml --selector pool=gpu',
    'nodeboot rollout --config audit.yaml --file policy.yaml:/etc/kubernetes/audit/policy.yaml',
    'nodeboot rollout --addon cilium.yaml --dry-run',
    'nodeboot rollout --containerd-version 2.3.4',
  );

  const restart = command
    .command('restart')
    .description('restart one component on its nodes, in turn')
    .argument('[component]', RESTARTABLE.join(', '));
  addExamples(setRolloutJob(restart, RESTART_OPTIONS, 'rolloutRestart'), 'nodeboot rollout restart kube-apiserver');
  const reboot = command.command('reboot').description('drain and reboot the nodes, in turn');
  addExamples(
    setRolloutJob(reboot, REBOOT_OPTIONS, 'rolloutReboot'),
    'nodeboot rollout reboot --if-required --kubeconfig admin.conf',
  );

  const status = command.command('status').description('show the last rollout, and the progress of each node');
  addExamples(setJob(addKubeconfig(status), statusJob), 'nodeboot rollout status');
  const history = command.command('history').description("list the revisions of the cluster's version and settings");
  addExamples(
    setJob(addKubeconfig(addConfigOptions(history, HISTORY_OPTIONS, NODEBOOT_CONFIG)), historyJob),
    'nodeboot rollout history',
  );
  const undo = command.command('undo').description('take every node back to an earlier revision, in the safe order');
  addExamples(
    setRolloutJob(undo, UNDO_OPTIONS, 'rolloutUndo'),
    'nodeboot rollout undo --dry-run',
    'nodeboot rollout undo --to 3 --yes',
  );
  const abort = command
    .command('abort')
    .description('update no more nodes, and uncordon the nodes that it has cordoned');
  addExamples(setJob(addKubeconfig(abort), abortJob), 'nodeboot rollout abort');
}

type RolloutName = `rollout${'' | 'Undo' | 'Restart' | 'Reboot'}`;

const setRolloutJob = (command: Command, rules: OptionRule[], name: RolloutName, file = NODEBOOT_CONFIG): Command =>
  setJob(addKubeconfig(addConfigOptions(command, rules, file)), (self) => rolloutJob(self, name));

/** A table on a terminal, and elsewhere a line for each event. */
export async function progressOn(terminal: Terminal): Promise<ProgressListener> {
  const { liveLines, progressLine } = await import('./report.cli.ts');
  return (node, all) => {
    const { name, state, detail } = node;
    if (!terminal.live(() => liveLines([...all.values()])))
      terminal.step(progressLine(node), { node: name, state, detail });
  };
}

async function rolloutJob(command: Command, name: RolloutName): Promise<Job<RolloutResult>> {
  const { hardenedText, outcomeText, planText } = await import('./report.cli.ts');
  const { stdout } = invocationOf(command);
  return {
    async run(context, terminal) {
      const config = await readConfig(context, command, 'upgrade');
      const start = (await import('./rollout.ts'))[name];
      return start(config, context, {
        kubeconfig: command.opts<{ kubeconfig?: string }>().kubeconfig,
        planned(plan) {
          terminal.settle();
          if (!presentationOf(command).json) stdout.write(planText(plan));
          else if (!ownFieldsOf(command).assumeYes && !isDryRun(command)) terminal.step(planText(plan).trimEnd());
        },
        confirm: terminal.confirm,
        progress: await progressOn(terminal),
      });
    },
    text(result) {
      if (ownFieldsOf(command).hardened) return hardenedText(result, isDryRun(command));
      return isDryRun(command) && result.rollout ? 'This was a dry run: nothing was changed.\n' : outcomeText(result);
    },
    textOnFailure({ rollout, nodes = [], ...rest }) {
      if (isDryRun(command)) return checksSection(rest);
      return rollout && !['planned', 'paused'].includes(rollout.phase) ? outcomeText({ rollout, nodes }) : '';
    },
  };
}

const historyJob = async (command: Command): Promise<Job<HistoryResult>> => ({
  async run(context) {
    const { timeout = '' } = (await readConfig(context, command, 'upgrade')).documents.NodebootConfiguration ?? {};
    const options = { ...command.opts<{ kubeconfig?: string }>(), timeoutMs: parseDuration(timeout) };
    return (await import('./status.ts')).rolloutHistory(context, options);
  },
  text: (await import('./report.cli.ts')).historyText,
});

const statusJob = async (command: Command): Promise<Job<RolloutResult>> => ({
  run: async (context) => (await import('./status.ts')).rolloutStatus(context, command.opts()),
  text: (await import('./report.cli.ts')).statusText,
});

async function abortJob(command: Command): Promise<Job<RolloutResult>> {
  const { outcomeText } = await import('./report.cli.ts');
  return {
    async run(context, terminal) {
      const options = { ...command.opts<{ kubeconfig?: string }>(), progress: await progressOn(terminal) };
      return (await import('./abort.ts')).rolloutAbort(context, options);
    },
    text: (result) => (result.rollout ? outcomeText(result) : 'No rollout is under way; nothing changed.\n'),
  };
}
