import { type Command, Option } from 'commander';
import {
  OBJECT_FORMATS,
  addConfigOptions,
  addExamples,
  addIgnored,
  addKubeconfig,
  isDryRun,
  readConfig,
  setJob,
} from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection, checksSection, dryRunText, section } from '../cli/format.ts';
import { addPhaseCommand, takePhase } from '../cli/phase.ts';
import type { UpgradePlan } from './plan.ts';
import type { UpgradeResult } from './session.ts';
import { type UpgradeStep, upgradeOptions } from './upgrade.options.ts';
import type { NodeUpgradeResult } from './upgrade.ts';

export function addUpgrade(program: Command): void {
  const group = program.command('upgrade').description('take the cluster to a new version, one node at a time');
  addExamples(group, 'nodeboot upgrade plan 1.34.3', 'nodeboot upgrade apply 1.34.3', 'nodeboot upgrade node');
  const add = (step: UpgradeStep, description: string): Command => {
    const command = withOptions(group.command(step).description(description), step);
    return step === 'node' ? command : command.argument('[version]', 'such as 1.34.3');
  };

  const plan = add('plan', 'make every check of an upgrade, and show what it would upgrade');
  addExamples(setJob(plan, planJob, OBJECT_FORMATS), 'nodeboot upgrade plan 1.34.3');

  const steps = {
    apply: add('apply', 'upgrade the cluster, and this control plane as its first'),
    node: add('node', "bring this node to the cluster's version and settings"),
  };
  for (const step of ['apply', 'node'] as const) {
    const name = `upgrade ${step}` as const;
    const version = step === 'apply' ? ' 1.34.3' : '';
    addExamples(
      setJob(steps[step], (command) => upgradeJob(command, step)),
      `nodeboot ${name}${version} --dry-run`,
      `nodeboot ${name}${version}`,
    );
    const phase = withOptions(addPhaseCommand(steps[step], name), step);
    addExamples(
      setJob(phase, () => upgradeJob(phase, step, takePhase(phase, name))),
      `nodeboot ${name} phase control-plane${version}`,
    );
  }

  const diff = add('diff', "show how this control plane's manifests would change");
  setJob<UpgradeResult>(addIgnored(diff, '--dry-run'), () => ({
    run: async (context) =>
      (await import('./plan.ts')).upgradeDiff(await readConfig(context, diff, 'upgrade'), context, diff.opts()),
    text: (result) => result.diff ?? '',
  }));
  addExamples(diff, 'nodeboot upgrade diff 1.34.3');
}

function withOptions(command: Command, step: UpgradeStep): Command {
  const rules = upgradeOptions[step]();
  addConfigOptions(command, rules, { namedOnly: 'a file with an UpgradeConfiguration, or - for standard input' });
  // What --etcd-upgrade=false comes to.
  for (const { flags } of rules.filter(({ description }) => description.endsWith('(default: true)')))
    command.addOption(new Option(`--no${flags.slice(1)}`, `the same as ${flags}=false`).hideHelp());
  return addKubeconfig(command);
}

function planJob(command: Command): Job<UpgradePlan> {
  const report = ({ clusterConfiguration = '', availableUpgrades = [], ...result }: Partial<UpgradePlan>): string => {
    const rows = availableUpgrades
      .flatMap(({ components }) => components)
      .map(({ name, nodeName = '', currentVersion, newVersion }) => [name, nodeName, currentVersion, newVersion]);
    return (
      clusterConfiguration +
      checksSection(result) +
      section('Versions', rows.length > 0 ? [['COMPONENT', 'NODE', 'CURRENT', 'TARGET'], ...rows] : [])
    );
  };
  return {
    run: async (context) =>
      (await import('./plan.ts')).upgradePlan(await readConfig(context, command, 'upgrade'), context, command.opts()),
    text(result) {
      const { from, to, availableUpgrades } = result;
      const { install, bundle } = command.opts<{ install?: boolean; bundle?: string }>();
      const more = bundle || install ? `, with the same ${bundle ? '--bundle' : '--install'} and its options` : '';
      if (from !== to) return `${report(result)}\nTo upgrade${more}:\n  nodeboot upgrade apply ${to}\n`;
      const rest =
        availableUpgrades.length > 0
          ? "Where a node is behind, run 'nodeboot upgrade node --install', or install its kubelet first. "
          : '';
      return `${report(result)}\nThe cluster is at ${from}. ${rest}nodeboot looks no newer version up: name one to check it.\n`;
    },
    textOnFailure: report,
  };
}

const upgradeJob = (command: Command, step: 'apply' | 'node', phase?: string): Job<NodeUpgradeResult> => ({
  async run(context, { confirm }) {
    const config = await readConfig(context, command, 'upgrade');
    const { upgradeApply, upgradeNode } = await import('./upgrade.ts');
    return (step === 'apply' ? upgradeApply : upgradeNode)(config, context, { ...command.opts(), phase, confirm });
  },
  recorded: () => !isDryRun(command),
  text(result) {
    const { clusterConfiguration = '', nodeName, changed, changes, from, to, waitingFor } = result;
    if (isDryRun(command)) return clusterConfiguration + dryRunText(result);
    const listed = clusterConfiguration + changesSection('Changes', changes);
    if (phase) return listed || 'Nothing changed.\n';
    const next =
      waitingFor.length > 0
        ? `on ${waitingFor.join(', ')}, one at a time, and then on each worker`
        : from !== to && 'on each worker';
    const advice = next
      ? `Run 'nodeboot upgrade node' ${next}. Add --install, or run it again wherever you install a new kubelet.\n`
      : '';
    return `${listed}${nodeName} has the settings of the cluster at ${to}${changed ? '' : ' already; nothing changed'}.\n${advice}`;
  },
});
