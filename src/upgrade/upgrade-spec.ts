import type { Mode } from '../engine/mode.ts';
import type { Config } from '../config/config.ts';
import { type InstallSpec, installSpecOf, wantsInstall } from '../install/install-spec.ts';
import type { Documents } from '../config/kinds.ts';
import { plainMode } from '../config/mode.ts';
import { selectPhases } from '../config/phases.ts';
import type { UpgradeStep } from './upgrade.options.ts';

type Sections = NonNullable<Documents['UpgradeConfiguration']>;

/** What one of upgrade's subcommands is asked for: its section of the UpgradeConfiguration, and nodeboot's own options. */
export type UpgradeSpec = NonNullable<Sections['apply']> &
  NonNullable<Sections['diff']> &
  Pick<NonNullable<Documents['NodebootConfiguration']>, 'overwriteEdits' | 'keepKubeletCommand' | 'assumeYes'> & {
    step: UpgradeStep;
    /** An administrator's, in place of this node's own. */
    kubeconfig?: string;
    /** Given when the node's software is upgraded too. */
    install?: InstallSpec;
  };

export function upgradeSpecOf(config: Config, step: UpgradeStep, kubeconfig?: string): UpgradeSpec {
  const { documents } = config;
  const { overwriteEdits, keepKubeletCommand, assumeYes } = documents.NodebootConfiguration ?? {};
  const { [step]: section, apply } = documents.UpgradeConfiguration ?? {};
  return {
    patches: step === 'node' ? undefined : apply?.patches,
    ...section,
    overwriteEdits,
    keepKubeletCommand,
    assumeYes,
    step,
    kubeconfig,
    install: wantsInstall(config) ? installSpecOf(config) : undefined,
  };
}

/** `plan` and `diff` are dry runs of `apply`. */
export function upgradeMode(
  { step, dryRun = false, skipPhases, kubernetesVersion = '' }: UpgradeSpec,
  phase?: string,
): Mode {
  const command = step === 'node' ? 'upgrade node' : 'upgrade apply';
  const phases = selectPhases(command, phase, skipPhases);
  const inputs = [kubernetesVersion.replace(/^v/, ''), phase ?? '', ...(skipPhases ?? [])];
  const isWhole = !phases.alone && phases.runs('control-plane') && phases.runs('kubelet-config');
  return plainMode(command, inputs, {
    dryRun: dryRun || step === 'plan' || step === 'diff',
    phases,
    isWhole,
    hasStages: true,
  });
}
