import type { Command } from 'commander';
import {
  NODEBOOT_CONFIG,
  addConfigOptions,
  addExamples,
  addKubeconfig,
  isDryRun,
  readConfig,
  setJob,
} from '../../cli/command.ts';
import type { Job } from '../../cli/execute.ts';
import { checksSection, section } from '../../cli/format.ts';
import { ADMIN_KUBECONFIG } from '../../support/paths.ts';
import { progressOn } from '../rollout.cli.ts';
import { ROTATE_OPTIONS } from './rotate.options.ts';
import type { RotateResult } from './rotate.ts';
import { KEY_NAMES, type Step, describeStep, newCertificateKey } from './steps.ts';

export function addRotate(program: Command): void {
  const command = program
    .command('rotate')
    .description('replace a key on every node through its daemon, with no outage')
    .argument('[key]', KEY_NAMES.join(', '));
  setJob(addKubeconfig(addConfigOptions(command, ROTATE_OPTIONS, NODEBOOT_CONFIG)), rotateJob);
  addExamples(
    command,
    'nodeboot rotate encryption-key',
    'nodeboot rotate service-account-key --yes',
    'nodeboot rotate ca --ca new-pki',
  );
}

const rotateJob = (command: Command): Job<RotateResult> => ({
  async run(context, terminal) {
    const config = await readConfig(context, command, 'upgrade');
    const { kubeconfig } = command.opts<{ kubeconfig?: string }>();
    const options = { kubeconfig, confirm: terminal.confirm, progress: await progressOn(terminal) };
    return (await import('./rotate.ts')).rotate(config, context, options);
  },
  text(result) {
    const { key: what, changes, changed } = result;
    if (!changed) return 'The cluster has that CA already; nothing changed.\n';
    if (!isDryRun(command)) return outcomeText(result);
    const steps = changes.map(({ action }) => describeStep({ what, step: action as Step }));
    return `${section('Steps', steps)}This was a dry run: nothing was changed.\n`;
  },
  textOnFailure: (result) => (isDryRun(command) ? checksSection(result) : ''),
});

function outcomeText({
  key,
  caCertHash,
  podsToRestart = [],
  reissuedSecrets = [],
  certificateKeyFile,
  givenUp = [],
}: RotateResult): string {
  const lines = [
    `The ${key === 'ca' ? 'CA' : key} is replaced, and the cluster no longer takes the old one. Take a new backup.`,
    caCertHash && `The new pin, for join commands and user-data: --discovery-token-ca-cert-hash ${caCertHash}`,
    caCertHash && `Earlier kubeconfigs no longer work. Copy ${ADMIN_KUBECONFIG} again.`,
    key === 'service-account-key' && 'Restart any pod whose client reads its token only once.',
    certificateKeyFile && newCertificateKey(certificateKeyFile),
  ];
  return [
    section(
      key === 'ca' ? 'These pods keep running, and trust the old CA until you restart them' : 'Restart these pods',
      podsToRestart,
    ),
    section('Whoever has a copy of the token in one of these Secrets needs the new one', reissuedSecrets),
    section('Reset these nodes, and join them again', key === 'ca' ? givenUp : []),
    ...lines.map((line) => (line ? `${line}\n` : '')),
  ].join('');
}
