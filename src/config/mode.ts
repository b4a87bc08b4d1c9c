// What a command line and its config ask of the engine.
import type { DryRunOption, Mode } from '../engine/mode.ts';
import type { COMMAND_FIELDS } from '../registry/fields.ts';
import { dig } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type Config, originOf } from './config.ts';
import { MAIN_KIND } from './options.ts';
import { ALL_PHASES, selectPhases } from './phases.ts';
import { storedOptions } from './print.ts';
import { invalidConfig } from './problems.ts';
import { runSpecOf } from './run-spec.ts';

export interface ModeOptions {
  /** Write the files and no more. It is implied when the host's target is not its own root. */
  configureOnly?: boolean;
  /** Run one phase or group of phases, such as `certs/apiserver` or `addon`. */
  phase?: string;
}

/** The mode of a join or an init. `root` is the folder that it writes below. */
export function modeOf(config: Config, root: string, { configureOnly, phase }: ModeOptions = {}): Mode {
  const command = config.command === 'init' ? 'init' : 'join';
  const { dryRun = false, skipPhases } = config.documents[MAIN_KIND[command]] ?? {};
  const phases = selectPhases(command, phase, skipPhases);
  const filesOnly = configureOnly === true || root !== '/';
  if (phases.alone && phases.runs('upload-certs') && !config.documents.NodebootConfiguration?.uploadCerts) {
    throw new NodebootError('USAGE', 'Certificates are uploaded only with --upload-certs', 'Add that option.');
  }
  const { successFile, spentFiles } = runSpecOf(config);
  return {
    command: command === 'join' && namesControlPlane(config) ? 'join --control-plane' : command,
    inputs: JSON.stringify([storedOptions(config.documents), phase, filesOnly]),
    dryRun,
    isPreview: dryRun && command === 'init',
    filesOnly,
    phases,
    isWhole: !filesOnly && !phases.alone && phases.runs('kubelet-start'),
    hasStages: command === 'init',
    successFile,
    spentFiles,
  };
}

/** For `status`, which looks at all that a join or an init with this config would make. */
export function readOnlyMode(config: Config, root: string, options?: ModeOptions): Mode {
  return { ...modeOf(config, root, options), dryRun: true, isPreview: false };
}

/** The daemon verifies only the kubelet, and sees to the success file itself. */
export const daemonMode = (config: Config): Mode => ({ ...modeOf(config, '/'), dryRun: false, isWhole: false });

/** For the move of a control plane that comes first in a command with this mode. It owns its own journal. */
export const moveMode = ({ command, dryRun }: Mode, option: string): Mode =>
  plainMode(`${command.split(' ')[0]} ${option}`, [], { dryRun, hasStages: true });

export const mayMove = ({ isWhole }: Mode): boolean => isWhole;

/** A dry run cannot compare the rest with files that have not moved. */
export const continuesAfterMove = ({ dryRun }: Mode): boolean => !dryRun;

/** For a command that has no phases. */
export function plainMode(command: string, inputs: string[], more?: Partial<Mode>): Mode {
  const filters = { dryRun: false, filesOnly: false, phases: ALL_PHASES, isWhole: false };
  return { command, inputs: inputs.join(' '), ...filters, ...more };
}

type Section = keyof typeof COMMAND_FIELDS;

/**
 * For a command whose options are a section of `NodebootConfiguration`, where `dryRun` is. The command is named as the
 * section, and has no inputs, unless `more` says otherwise.
 *
 * @example commandMode(config, 'rollback', { inputs: String(to), isFinal: true })
 */
export function commandMode({ documents }: Config, section: Section, more?: Partial<Mode>): Mode {
  return plainMode(section, [], { dryRun: dig(documents.NodebootConfiguration, section, 'dryRun') === true, ...more });
}

type InstallFilters = Pick<Mode, 'dryRun' | 'isPreview' | 'filesOnly' | 'keepsNoHistory'>;

/** For the install that comes first in a command with this mode. It has no phases, and owns its own journal. */
export const installMode = ({ dryRun, isPreview, filesOnly, keepsNoHistory }: InstallFilters): Mode =>
  plainMode('install', [], { dryRun, isPreview, filesOnly, keepsNoHistory });

export const installCommandMode = ({ dryRun = false }: DryRunOption, filesOnly: boolean): Mode =>
  installMode({ dryRun, isPreview: dryRun, filesOnly });

/** A phase that is run alone installs only if it is about the kubelet. */
export const installsIn = (mode: Mode): boolean => !mode.phases.alone || needsKubelet(mode);

/** Whether the rest of a run detects the software that it has installed. A bake detects it in the image's files. */
export const detectsInstall = ({ dryRun, filesOnly, keepsNoHistory }: Mode): boolean =>
  !dryRun && (!filesOnly || !!keepsNoHistory);

export const bakeMode = ({ dryRun, verify }: DryRunOption & { verify?: boolean }): Mode =>
  plainMode('bake', [], { dryRun: dryRun === true || verify === true, keepsNoHistory: true });

interface ResetMode extends Mode {
  mustConfirm: boolean;
  /** Neither of the phases that remove something runs. */
  onlyChecks: boolean;
}

/** A resource of a reset may name several phases, with `+` between, and goes only if all of them run. */
export function resetMode({ documents }: Config, root: string, phase?: string): ResetMode {
  const { dryRun = false, force, skipPhases } = documents.ResetConfiguration ?? {};
  const phases = selectPhases('reset', phase, skipPhases);
  const runs = (name: string): boolean => name.split('+').every((part) => phases.runs(part));
  const mode = plainMode('reset', [], { dryRun, filesOnly: root !== '/', phases: { ...phases, runs } });
  const onlyChecks = !runs('remove-etcd-member') && !runs('cleanup-node');
  // As in kubeadm, the question is the preflight phase's, so scripts run the other two without --force.
  return { ...mode, onlyChecks, mustConfirm: !dryRun && !force && (!phases.alone || runs('preflight')) };
}

interface UpgradeMode extends Mode {
  /** The kubelet may be replaced, and its kubeconfig pointed at another server. Both change what other phases write. */
  installs: boolean;
  movesKubeconfig: boolean;
}

/** `plan` and `diff` are dry runs of `apply`. */
export function upgradeMode(
  { documents }: Config,
  step: 'plan' | 'apply' | 'node' | 'diff',
  phase?: string,
): UpgradeMode {
  const given: { dryRun?: boolean; skipPhases?: string[]; kubernetesVersion?: string } =
    documents.UpgradeConfiguration?.[step] ?? {};
  const { skipPhases, kubernetesVersion = '' } = given;
  const command = step === 'node' ? 'upgrade node' : 'upgrade apply';
  const phases = selectPhases(command, phase, skipPhases);
  const inputs = [kubernetesVersion.replace(/^v/, ''), phase ?? '', ...(skipPhases ?? [])];
  const dryRun = given.dryRun === true || step === 'plan' || step === 'diff';
  const installs = phases.runs('kubelet-config');
  const isWhole = !phases.alone && phases.runs('control-plane') && installs;
  const mode = plainMode(command, inputs, { dryRun, phases, isWhole, hasStages: true });
  return { ...mode, installs, movesKubeconfig: phases.runs('kubeconfig') };
}

/** For a config that is run where nobody could see a dry run. */
export function refuseDryRun(config: Config, who: string): void {
  const kind = MAIN_KIND[config.command];
  if (dig(config.documents[kind], 'dryRun'))
    throw invalidConfig([`${originOf(config, kind, 'dryRun')}: ${who} makes no dry run`]);
}

/** An option such as --apiserver-advertise-address, which many scripts give to every node, makes no control plane. */
export const namesControlPlane = ({ layers }: Config): boolean =>
  layers.some((layer) => 'controlPlane' in layer.data && (!layer.isOption || layer.locate([]) === '--control-plane'));

/** Whether a join's phase is one that only a control plane has. */
export const impliesControlPlane = ({ phases }: Mode): boolean =>
  phases.alone && !['preflight', 'kubelet-start', 'kubelet-wait-bootstrap'].some((phase) => phases.runs(phase));

/** A run without preflight is stopped by no check, wherever it is made, but for those that guard data. */
export const ignoredChecksOf = ({ phases }: Mode, given: string[]): string[] =>
  phases.runs('preflight') ? given : [...given, 'all'];

/** A phase that neither checks the host nor starts the kubelet needs no kubelet, runtime or service. */
export const needsKubelet = ({ phases }: Mode): boolean => phases.runs('preflight') || phases.runs('kubelet-start');

/** Whether a run asks the runtime and the init system about the kubelet. */
export const needsRunningHost = (mode: Mode): boolean => !mode.filesOnly && needsKubelet(mode);

/** Whether the run's options replace those that the node has stored. */
export const replacesStoredOptions = ({ phases }: Mode): boolean => phases.runs('kubelet-start');

/** Whether the node, and its control plane if it has one, runs when the run has succeeded. */
export const startsNode = ({ isWhole, dryRun }: Mode): boolean => isWhole && !dryRun;

/** The user's add-ons belong to no phase, so skipping CoreDNS and kube-proxy does not skip them. */
export const appliesAddons = ({ isWhole }: Mode): boolean => isWhole;

export const showsJoinCommand = ({ phases }: Mode): boolean => phases.runs('show-join-command');
