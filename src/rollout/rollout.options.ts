import { LIST, type OptionRule, TIMEOUT_OPTION, YES_OPTION, IGNORED_HOST_CHECKS, own } from '../config/options.ts';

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
  own('--ignore-preflight-errors <checks>', 'rollout.ignorePreflightErrors', IGNORED_HOST_CHECKS, LIST),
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
