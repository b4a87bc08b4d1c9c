import type { Command } from 'commander';
import { ADDON_OPTION } from '../addons/addons.options.ts';
import { API_SERVERS_OPTION, LOCAL_BALANCER_OPTION } from '../balancer/balancer.options.ts';
import {
  addConfigOptions,
  addExamples,
  addKubeconfig,
  addKubeconfigDir,
  isDryRun,
  ownFieldsOf,
  readConfig,
  setJob,
} from '../cli/command.ts';
import type { Job } from '../cli/execute.ts';
import { changesSection, dryRunSummary, dryRunText, factsSection } from '../cli/format.ts';
import { addPhaseCommand, takePhase } from '../cli/phase.ts';
import { INIT_OPTIONS, PHASE_OPTIONS } from '../config/cluster-options.ts';
import { NODE_OPTIONS, RUN_OPTIONS } from '../config/options.ts';
import { HARDENED_OPTION } from '../control-plane/hardening.options.ts';
import type { Result } from '../engine/run.ts';
import { INSTALL_OPTIONS } from '../install/install.options.ts';
import { POD_NETWORK_OPTION } from '../network/network.options.ts';
import { NodebootError } from '../support/errors.ts';
import type { ApiObject } from '../support/object.ts';
import { ADMIN_KUBECONFIG, MANIFESTS_FOLDER } from '../support/paths.ts';
import type { InitOptions, InitResult } from './init.ts';

export const INIT_COMMAND_OPTIONS = [
  ...INIT_OPTIONS,
  LOCAL_BALANCER_OPTION,
  HARDENED_OPTION,
  API_SERVERS_OPTION,
  POD_NETWORK_OPTION,
  ADDON_OPTION,
  ...NODE_OPTIONS,
  ...INSTALL_OPTIONS,
  ...PHASE_OPTIONS,
  ...RUN_OPTIONS,
];

export function addInit(program: Command): void {
  const command = program.command('init').description('make this host the first control plane of a new cluster');
  addExamples(
    setJob(withOptions(command), () => initJob(command)),
    'nodeboot init --pod-network builtin',
    'nodeboot init --pod-network-cidr 10.244.0.0/16 --addon kube-flannel.yml',
    'nodeboot init --local-balancer --upload-certs',
    'nodeboot init --control-plane-endpoint api.example.com:6443 --upload-certs',
    'nodeboot init --config cluster.yaml --dry-run --diff',
    'nodeboot init --install --kubernetes-version 1.34.3',
    'nodeboot init --standalone',
  );
  const phase = addKubeconfigDir(addKubeconfig(withOptions(addPhaseCommand(command, 'init'))));
  phase.option('--print-manifest', "print an add-on's objects, and apply nothing");
  addExamples(
    setJob<InitResult | Manifests>(phase, phaseJob),
    'nodeboot init phase certs all --config cluster.yaml',
    'nodeboot init phase upload-certs --upload-certs',
  );
}

const withOptions = (command: Command): Command =>
  addConfigOptions(command, INIT_COMMAND_OPTIONS)
    .option('--diff', 'with --dry-run, show every file and API object in full')
    .option('--skip-token-print', 'leave the token out of the output')
    .option('--skip-certificate-key-print', 'leave the certificate key out of the output')
    .option('--configure-only', 'write the files, keys included, and start nothing')
    .option('--root <folder>', 'the same, with every file below this folder');

interface Options extends InitOptions {
  root?: string;
  diff?: boolean;
  printManifest?: boolean;
  skipTokenPrint?: boolean;
  skipCertificateKeyPrint?: boolean;
}

type Manifests = Result & { objects: ApiObject[] };

async function phaseJob(command: Command): Promise<Job<InitResult> | Job<Manifests>> {
  const phase = takePhase(command, 'init');
  const { printManifest, kubeconfigDir, kubeconfig } = command.opts<Options>();
  if (kubeconfigDir && !phase.startsWith('kubeconfig'))
    command.error('error: --kubeconfig-dir is for the phase kubeconfig');
  if (!printManifest) return initJob(command, phase);
  if (!phase.startsWith('addon')) command.error('error: --print-manifest is for the phase addon');
  const { addonManifests } = await import('./init.ts');
  const { toYaml } = await import('../support/yaml.ts');
  return {
    run: async (context) => addonManifests(await readConfig(context, command, 'init'), context, { phase, kubeconfig }),
    text: ({ objects }: Manifests) => objects.map((object) => `---\n${toYaml(object)}`).join(''),
  } satisfies Job<Manifests>;
}

function initJob(command: Command, phase?: string): Job<InitResult> {
  const options = command.opts<Options>();
  const configureOnly = options.configureOnly === true || options.root !== undefined;
  return {
    async run(context) {
      const config = await readConfig(context, command, 'init');
      // Whoever asks for a diff expects to change nothing.
      if (options.diff && !isDryRun(command))
        throw new NodebootError('USAGE', '--diff is for a dry run', 'Add --dry-run.');
      const { init } = await import('./init.ts');
      const { kubeconfig, kubeconfigDir } = options;
      return withheld(await init(config, context, { configureOnly, phase, kubeconfig, kubeconfigDir }), options);
    },
    recorded: () => !isDryRun(command),
    text(result) {
      if (isDryRun(command)) return options.diff ? dryRunText(result) : dryRunSummary(result);
      const changes = changesSection('Changes', result.changes) || 'Nothing changed.\n';
      if (configureOnly) return factsSection(result) + changes;
      if (ownFieldsOf(command).standalone) return `${changes}The kubelet runs the pods in ${MANIFESTS_FOLDER}.\n`;
      return phase ? (phaseText(result) ?? changes) : clusterText(result);
    },
  };
}

function withheld(result: InitResult, { skipTokenPrint, skipCertificateKeyPrint }: Options): InitResult {
  const hidden = [skipTokenPrint && result.token, skipCertificateKeyPrint && result.certificateKey];
  const hide = (text: string | undefined): string | undefined =>
    hidden.reduce<string | undefined>((rest, secret) => (secret ? rest?.replace(secret, '<withheld>') : rest), text);
  return {
    ...result,
    token: skipTokenPrint ? undefined : result.token,
    certificateKey: skipCertificateKeyPrint ? undefined : result.certificateKey,
    joinCommand: hide(result.joinCommand),
    controlPlaneJoinCommand: hide(result.controlPlaneJoinCommand),
  };
}

// Scripts read it, so a phase that has a result prints nothing else.
function phaseText({ joinCommand, token, certificateKey }: InitResult): string | undefined {
  const result = joinCommand ?? certificateKey ?? token;
  return result && `${result}\n`;
}

// A new cluster has some eighty changes, which say less than the commands that follow them.
const MAX_LISTED = 20;

const NO_NETWORK = '\nNodes become Ready when a network plugin runs on them.';

function clusterText(result: InitResult): string {
  const { nodeName, changed, changes, joinCommand, controlPlaneJoinCommand, certificateKey, outsideServer } = result;
  const paragraphs = [
    `${changes.length > MAX_LISTED ? '' : changesSection('Changes', changes)}${nodeName} is a control plane${changed ? '' : ' already; nothing changed'}.`,
    `To use the cluster:\n  export KUBECONFIG=${ADMIN_KUBECONFIG}${result.podNetwork ? '' : NO_NETWORK}`,
    outsideServer && `To use a copy of that file outside the cluster:\n  kubectl --server ${outsideServer}`,
    controlPlaneJoinCommand
      ? `To add a control plane, within two hours and as root:\n  ${controlPlaneJoinCommand}`
      : certificateKey && `The certificate key, good for two hours:\n  ${certificateKey}`,
    joinCommand
      ? `To add a worker, as root:\n  ${joinCommand}`
      : 'To add a worker, run what this prints:\n  nodeboot token create --print-join-command',
  ];
  return `${paragraphs.filter(Boolean).join('\n\n')}\n`;
}
