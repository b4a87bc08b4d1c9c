import type { Command } from 'commander';
import { addConfigOptions, addExamples, isDryRun, readConfig, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection, dryRunText, factsSection } from '../cli/format.ts';
import { addPhaseCommand, takePhase } from '../cli/phase.ts';
import { CONTROL_PLANE_JOIN_OPTIONS, PHASE_OPTIONS } from '../config/cluster-options.ts';
import { DISCOVERY_OPTIONS, ENDPOINT_ARGUMENT, NODE_OPTIONS, RUN_OPTIONS } from '../config/options.ts';
import type { Result } from '../engine/run.ts';
import { INSTALL_OPTIONS } from '../install/install.options.ts';

const CLUSTER_OPTIONS = [ENDPOINT_ARGUMENT, ...DISCOVERY_OPTIONS, ...CONTROL_PLANE_JOIN_OPTIONS];
export const JOIN_OPTIONS = [...CLUSTER_OPTIONS, ...NODE_OPTIONS, ...INSTALL_OPTIONS, ...PHASE_OPTIONS, ...RUN_OPTIONS];

export function addJoin(program: Command): void {
  const command = program
    .command('join')
    .description('make this host a node of a cluster, or reconcile the node that it is');
  addExamples(
    setJob(withOptions(command), joinJob),
    'nodeboot join 10.0.0.1:6443 --token-file /run/token --discovery-token-ca-cert-hash sha256:HEX',
    'nodeboot join 10.0.0.1,10.0.0.2,10.0.0.3 --config node.yaml',
    'nodeboot join --config node.yaml --node-label pool=gpu --taint gpu=true:NoSchedule --wait ready',
    'nodeboot join --config node.yaml --install',
    'nodeboot join --config node.yaml --control-plane --certificate-key KEY',
    'nodeboot join --root /tmp/preview --kubelet-version 1.34.3 --dry-run',
  );
  const phase = withOptions(addPhaseCommand(command, 'join').usage('[options] <name...> [endpoint]'));
  addExamples(
    setJob(phase, () => joinJob(phase, takePhase(phase, 'join'))),
    'nodeboot join phase preflight --config node.yaml',
    'nodeboot join phase control-plane-prepare all --config node.yaml',
  );
}

const withOptions = (command: Command): Command =>
  addConfigOptions(command, JOIN_OPTIONS)
    .option('--configure-only', "write the kubelet's files, and touch no cluster or service")
    .option('--root <folder>', 'the same, with every file below this folder');

function joinJob(command: Command, phase?: string): Job<Result> {
  const options = command.opts<{ configureOnly?: boolean; root?: string }>();
  const configureOnly = options.configureOnly === true || options.root !== undefined;
  return {
    async run(context) {
      const config = await readConfig(context, command, 'join');
      return (await import('./join.ts')).join(config, context, { configureOnly, phase });
    },
    recorded: () => !isDryRun(command),
    text(result) {
      if (isDryRun(command)) return dryRunText(result);
      const changes = changesSection('Changes', result.changes);
      if (configureOnly)
        return factsSection(result) + (changes || "The kubelet's files are already as they should be.\n");
      if (phase) return changes || 'Nothing changed.\n';
      return result.changed
        ? `${changes}${result.nodeName} is a node of the cluster.\n`
        : `${result.nodeName} has already joined; nothing changed.\n`;
    },
  };
}
