import type { Command } from 'commander';
import { addExamples, addOptions, optionValues, repeatable, setJob } from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection } from '../cli/format.ts';
import { DISCOVERY_OPTIONS, ENDPOINT_ARGUMENT, longNameOf } from '../config/options.ts';
import type { Context, Result } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import type { HollowContext } from './clients.ts';
import type { HollowRequest, HollowResult } from './hollow.ts';
import type { FleetOptions } from './options.ts';

const TOKEN_OPTIONS = [ENDPOINT_ARGUMENT, ...DISCOVERY_OPTIONS].filter(({ flags }) =>
  /^(ENDPOINT|--token|--discovery-token-)/.test(flags),
);

export function addHollow(program: Command): void {
  const command = program.command('hollow').description('join simulated nodes to a cluster, to rehearse a scale-out');
  addOptions(command, TOKEN_OPTIONS)
    .option('--kubeconfig <file>', 'skip the bootstrap, and let all nodes share these credentials')
    .option('--nodes <count>', 'how many nodes, over all shards')
    .option('--name-prefix <prefix>', 'names are PREFIX-0, PREFIX-1, ... (default: hollow)')
    .option('--shard <i/n>', 'run only part I of N, counted from 0')
    .option('--rate <joins>', 'joins to start each second, over all shards (default: no limit)')
    .option('--max-joining <count>', 'joins in progress at one time (default: 100)')
    .option('--timeout <duration>', "the deadline for each node's join (default: 5m)")
    .option('--duration <duration>', 'how long to run after the joins (default: until interrupted)')
    .option('--capacity <name=quantity>', 'repeatable (default: cpu=4,memory=16Gi,ephemeral-storage=100Gi)', repeatable)
    .option('--max-pods <count>', 'pods on each node (default: 110)')
    .option('--pods-per-core <count>', 'a further limit on pods (default: none)')
    .option('--node-label <key=value>', 'a label for each Node; repeatable', repeatable)
    .option('--taint <key=value:effect>', 'a taint for each Node; repeatable', repeatable)
    .option('--no-hollow-taint', 'leave out nodeboot/hollow:NoSchedule, which keeps real workloads off')
    .option('--no-exclude-from-load-balancers', 'let external load balancers take these nodes')
    .option('--node-cidr <cidr>', "where the nodes' addresses come from (default: 192.0.2.0/24)")
    .option('--kubelet-port <port>', 'the port that each Node advertises (default: 10250)')
    .option('--kubelet-version <version>', "the version that each Node reports (default: the API server's)")
    .option('--network-delay <duration>', "how long a node's network takes to be ready (default: 0)")
    .option('--upgrade-delay <duration>', "how long a node's change in a rollout takes (default: 10s)")
    .option('--static-pod-path <folder>', 'manifests of static pods for every node')
    .option('-f, --force', 'do not ask first');
  addExamples(
    setJob(command, hollowJob),
    'nodeboot hollow 10.0.0.1:6443 --token-file token --discovery-token-ca-cert-hash sha256:HEX --nodes 1000 --rate 10',
    'nodeboot hollow --kubeconfig admin.conf --nodes 5000 --duration 10m -o json',
    'nodeboot hollow clean --kubeconfig admin.conf',
  );

  const clean = command
    .command('clean')
    .description('remove hollow nodes and their Leases, and no other node')
    .requiredOption('--kubeconfig <file>', 'credentials that may delete Nodes')
    .option('--name-prefix <prefix>', 'remove only the nodes named PREFIX-INDEX')
    .option('--dry-run', 'list what would be removed, and remove nothing')
    .option('--timeout <duration>', 'how long to wait for the API server (default: 5m)');
  addExamples(setJob(clean, cleanJob), 'nodeboot hollow clean --kubeconfig admin.conf --name-prefix gpu --dry-run');
}

async function hollowJob(command: Command): Promise<Job<HollowResult>> {
  const options = command.opts<FleetOptions & { staticPodPath?: string; force?: boolean; output: string }>();
  const { joinText, endText } = await import('./report.cli.ts');
  const { secondInterrupt, limitHeapGrowth } = await import('./process.cli.ts');
  let joined = false;
  const text = (result: Partial<HollowResult>): string => (joined ? '' : joinText(result)) + endText(result);
  return {
    async run(context, terminal) {
      const [{ hollow }, { parseFleetOptions }] = await Promise.all([import('./hollow.ts'), import('./options.ts')]);
      const fleet = parseFleetOptions(options);
      const credentials = await credentialsOf(command, context);
      limitHeapGrowth();
      return hollow({ fleet, credentials, staticPodPath: options.staticPodPath }, await hollowContext(context), {
        async confirm(costs) {
          terminal.step(costs.join('\n'));
          if (options.force || !process.stdin.isTTY) return;
          if (await terminal.confirm('Go on?')) return;
          const hint = 'To skip the question, add --force.';
          throw new NodebootError('USAGE', 'No node was added, as the answer was not yes', hint);
        },
        progress: terminal.progress,
        joined(report) {
          joined = true;
          terminal.settle();
          if (options.output === 'text') process.stdout.write(joinText(report));
        },
        secondInterrupt,
      });
    },
    text,
    textOnFailure: text,
  };
}

const hollowContext = async (context: Context): Promise<HollowContext> =>
  (await import('./clients.ts')).withHttp2(context);

async function credentialsOf(command: Command, { host, env }: Context): Promise<HollowRequest['credentials']> {
  const options = optionValues(command);
  const given = TOKEN_OPTIONS.map(({ flags }) => longNameOf(flags)).find((name) => options[name] !== undefined);
  const kubeconfig = options['--kubeconfig'];
  const hint = 'Give either what follows "join" in a join command, or --kubeconfig.';
  if (typeof kubeconfig === 'string') {
    if (given) throw new NodebootError('USAGE', `--kubeconfig and ${given} are both given`, hint);
    return kubeconfig;
  }
  if (!given) throw new NodebootError('USAGE', 'No cluster is given', hint);

  const { buildConfig } = await import('../config/config.ts');
  const { completeDiscovery, discoverySpecOf } = await import('../config/discovery-spec.ts');
  try {
    const spec = discoverySpecOf(buildConfig('join', { rules: TOKEN_OPTIONS, options, env }));
    const { endpoint = '', discoveryToken = '', pins } = await completeDiscovery(spec, host.files);
    return { endpoint, token: discoveryToken, pins };
  } catch (error) {
    if (!(error instanceof NodebootError) || !/join --help|--configure-only/.test(error.hint)) throw error;
    throw new NodebootError(error.code, error.message, "See 'nodeboot hollow --help'.");
  }
}

function cleanJob(command: Command): Job<Result> {
  const options = command.opts<{ kubeconfig: string; namePrefix?: string; dryRun?: boolean; timeout?: string }>();
  return {
    async run(context, { progress }) {
      const { cleanHollow } = await import('./clean.ts');
      return cleanHollow(options, await hollowContext(context), progress);
    },
    text({ changes }) {
      if (changes.length === 0) return 'There are no hollow nodes to remove.\n';
      return options.dryRun ? changesSection('A clean-up would', changes) : `Hollow nodes removed: ${changes.length}\n`;
    },
  };
}
