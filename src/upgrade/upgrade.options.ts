import { phaseOptions } from '../config/cluster-options.ts';
import {
  IGNORED_HOST_CHECKS,
  KEEP_COMMAND_OPTION,
  LIST,
  OVERWRITE_OPTION,
  type OptionRule,
  TIMEOUT_OPTION,
  YES_OPTION,
  dryRunOption,
  ignoreOption,
  own,
  rule,
} from '../config/options.ts';
import { INSTALL_OPTIONS } from '../install/install.options.ts';

export type UpgradeStep = 'plan' | 'apply' | 'node' | 'diff';

const version = (step: UpgradeStep): OptionRule =>
  rule('VERSION', `${step}.kubernetesVersion`, 'the version to upgrade to');

const checking = (step: UpgradeStep): OptionRule[] => [
  rule('--etcd-upgrade', `${step}.etcdUpgrade`, 'upgrade etcd too (default: true)'),
  rule('--ignore-preflight-errors <checks>', `${step}.ignorePreflightErrors`, IGNORED_HOST_CHECKS, LIST),
  rule('--dry-run', `${step}.dryRun`, 'show the changes, and make none'),
  OVERWRITE_OPTION,
  KEEP_COMMAND_OPTION,
  ...INSTALL_OPTIONS,
  TIMEOUT_OPTION,
];

const choosing = (step: UpgradeStep): OptionRule[] => [
  version(step),
  rule(
    '--allow-experimental-upgrades',
    `${step}.allowExperimentalUpgrades`,
    'take an alpha, a beta or a release candidate',
  ),
  rule('--allow-release-candidate-upgrades', `${step}.allowRCUpgrades`, 'take a release candidate'),
  rule('--print-config', `${step}.printConfig`, "print the cluster's settings too"),
];

const changing = (step: UpgradeStep): OptionRule[] => [
  rule('--certificate-renewal', `${step}.certificateRenewal`, 'renew certificates (default: true)'),
  ...phaseOptions(`${step}.`),
];

// kubeadm's plan and diff know no patches, and so cannot show what apply does with them.
const PATCHES = phaseOptions('apply.').slice(0, 1);

export const upgradeOptions: Record<UpgradeStep, () => OptionRule[]> = {
  plan: () => [...choosing('plan'), ...PATCHES, ...checking('plan')],
  apply: () => [
    YES_OPTION,
    rule('-f, --force', 'apply.forceUpgrade', 'do not ask first, and take a pre-release or leave old kubelets behind'),
    ...choosing('apply'),
    ...changing('apply'),
    ...checking('apply'),
  ],
  node: () => [...changing('node'), ...checking('node')],
  diff: () => [
    version('diff'),
    ...PATCHES,
    rule('-c, --context-lines <number>', 'diff.contextLines', 'lines around each change (default: 3)'),
    TIMEOUT_OPTION,
  ],
};

export const ROLLBACK_OPTIONS: OptionRule[] = [
  YES_OPTION,
  own('--list', 'rollback.list', 'list the generations, and change nothing'),
  own('--to <generation>', 'rollback.to', 'the one to go back to (default: that before the last change)'),
  dryRunOption('rollback'),
  ignoreOption('rollback'),
  { ...OVERWRITE_OPTION, description: 'replace a file that was edited since, and save a copy' },
  TIMEOUT_OPTION,
];
