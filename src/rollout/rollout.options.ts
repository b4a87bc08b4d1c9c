import { ADDON_OPTION } from '../addons/addons.options.ts';
import { LOCAL_BALANCER_OPTION } from '../balancer/balancer.options.ts';
import { LIST, type OptionRule, TIMEOUT_OPTION, YES_OPTION, IGNORED_HOST_CHECKS, own } from '../config/options.ts';
import { HARDENED_OPTION } from '../control-plane/hardening.options.ts';

export const ROLLOUT_OPTIONS: OptionRule[] = [
  own('VERSION', 'rollout.kubernetesVersion', 'the version to upgrade to'),
  YES_OPTION,
  own('--dry-run', 'rollout.dryRun', 'show the plan, and change nothing'),
  own('--max-unavailable <n>', 'rollout.maxUnavailable', 'workers at one time, such as 3 or 10% (default: 1)'),
  own('-l, --selector <labels>', 'rollout.selector', 'only the nodes with these labels, such as pool=gpu'),
  own('--replace', 'rollout.replace', "the file's documents say everything: what they leave out is taken out"),
  own('--file <local:remote>', 'rollout.files', 'a file that a component mounts, for every control plane; repeatable', {
    collect: (values) => values,
  }),
  LOCAL_BALANCER_OPTION,
  HARDENED_OPTION,
  ADDON_OPTION,
  own('--remove-addon <name>', 'rollout.removeAddons', 'take an add-on away, and keep what may hold data; repeatable', {
    collect: (names) => names,
  }),
  own(
    '--containerd-version <version>',
    'rollout.containerdVersion',
    'take containerd to this version, on drained nodes',
  ),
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

const without = (fields: string): OptionRule[] =>
  ROLLOUT_OPTIONS.filter(({ field }) => !fields.split(' ').includes(String(field).replace('rollout.', '')));

const OF_A_CHANGE = 'kubernetesVersion replace files localBalancer hardened addons removeAddons containerdVersion';
const OF_A_TASK = `${OF_A_CHANGE} allowExperimentalUpgrades allowRCUpgrades`;

export const RESTART_OPTIONS: OptionRule[] = [
  own('ARGUMENT', 'rollout.restart', 'what to restart'),
  ...without(`${OF_A_TASK} skipDrain deleteEmptyDirData force`),
];

export const REBOOT_OPTIONS: OptionRule[] = [
  own('--if-required', 'rollout.ifRequired', 'only the nodes whose updates need a reboot'),
  ...without(OF_A_TASK),
];

export const UNDO_OPTIONS: OptionRule[] = [
  own('--to <n>', 'rollout.to', 'the revision to go back to (default: the one before the last change)'),
  ...without(`${OF_A_CHANGE} selector`),
];
