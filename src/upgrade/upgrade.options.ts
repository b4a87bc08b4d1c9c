// The options of upgrade, rollout and rollback. options.ts says how a rule works.
import { phaseOptions } from '../config/cluster-options.ts';
import { INSTALL_OPTIONS } from '../install/install.options.ts';
import {
  IGNORED_CHECKS,
  KEEP_COMMAND_OPTION,
  LIST,
  OVERWRITE_OPTION,
  type OptionRule,
  TIMEOUT_OPTION,
  YES_OPTION,
  own,
  rule,
} from '../config/options.ts';

export type UpgradeStep = 'plan' | 'apply' | 'node' | 'diff';

const version = (step: UpgradeStep): OptionRule =>
  rule('VERSION', `${step}.kubernetesVersion`, 'the version to upgrade to');

const checking = (step: UpgradeStep): OptionRule[] => [
  rule('--etcd-upgrade', `${step}.etcdUpgrade`, 'upgrade etcd too (default: true)'),
  rule('--ignore-preflight-errors <checks>', `${step}.ignorePreflightErrors`, IGNORED_CHECKS, LIST),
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

export const ROLLOUT_OPTIONS: OptionRule[] = [
  own('VERSION', 'rollout.kubernetesVersion', 'the version to upgrade to'),
  YES_OPTION,
  own('--dry-run', 'rollout.dryRun', 'show the plan, and change nothing'),
  own('--max-unavailable <n>', 'rollout.maxUnavailable', 'workers at one time, such as 3 or 10% (default: 1)'),
  own('-l, --selector <labels>', 'rollout.selector', 'only the nodes with these labels, such as pool=gpu'),
  own('--replace', 'rollout.replace', "the file's documents say everything: what they leave out is taken out"),
  own('--skip-drain', 'rollout.skipDrain', 'drain no node, even where the change needs it'),
  own('--delete-emptydir-data', 'rollout.deleteEmptyDirData', 'also evict pods that have emptyDir volumes'),
  own('--force', 'rollout.force', 'also evict pods that have no controller to make them again'),
  own(
    '--allow-experimental-upgrades',
    'rollout.allowExperimentalUpgrades',
    'take an alpha, a beta or a release candidate',
  ),
  own('--allow-release-candidate-upgrades', 'rollout.allowRCUpgrades', 'take a release candidate'),
  own('--ignore-preflight-errors <checks>', 'rollout.ignorePreflightErrors', IGNORED_CHECKS, LIST),
  { ...TIMEOUT_OPTION, description: 'for each of the preparation, the drain and the change of a node (default: 10m)' },
];

export const HISTORY_OPTIONS: OptionRule[] = [
  own('--dry-run', 'rollout.dryRun', 'no effect, since it only reads'),
  { ...TIMEOUT_OPTION, description: 'how long to wait for the API server (default: 1m)' },
];

const OF_A_NEW_CHANGE = ['kubernetesVersion', 'selector', 'replace'].map((field) => `rollout.${field}`);

export const UNDO_OPTIONS: OptionRule[] = [
  own('--to <n>', 'rollout.to', 'the revision to go back to (default: the one before the last change)'),
  ...ROLLOUT_OPTIONS.filter(({ field }) => !OF_A_NEW_CHANGE.includes(String(field))),
];

export const ROLLBACK_OPTIONS: OptionRule[] = [
  YES_OPTION,
  own('--list', 'rollback.list', 'list the generations, and change nothing'),
  own('--to <generation>', 'rollback.to', 'the one to go back to (default: that before the last change)'),
  own('--dry-run', 'rollback.dryRun', 'show the changes, and make none'),
  own(
    '--ignore-preflight-errors <checks>',
    'rollback.ignorePreflightErrors',
    'checks whose failure is only a warning',
    LIST,
  ),
  { ...OVERWRITE_OPTION, description: 'replace a file that was edited since, and save a copy' },
  TIMEOUT_OPTION,
];
