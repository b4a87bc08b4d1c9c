import type { SealedSet } from '../cluster/file-sets.ts';
import type { Config } from '../config/config.ts';
import type { Documents } from '../config/kinds.ts';
import { upgradeMode } from '../config/mode.ts';
import type { Mode } from '../engine/mode.ts';
import { type InstallSpec, installSpecOf, wantsInstall } from '../install/install-spec.ts';
import type { SettingsChange } from './settings-change.ts';
import type { UpgradeStep } from './upgrade.options.ts';

type Sections = NonNullable<Documents['UpgradeConfiguration']>;

/** What one of upgrade's subcommands is asked for: its section of the UpgradeConfiguration, and nodeboot's own options. */
export type UpgradeSpec = NonNullable<Sections['apply']> &
  NonNullable<Sections['diff']> &
  Pick<NonNullable<Documents['NodebootConfiguration']>, 'overwriteEdits' | 'keepKubeletCommand' | 'assumeYes'> & {
    step: UpgradeStep;
    config: Config;
    mode: Mode;
    movesKubeconfig: boolean;
    /** An administrator's, in place of this node's own. */
    kubeconfig?: string;
    /** Given when the node's software is upgraded too. */
    install?: InstallSpec;
    /** A rollout's change, which is merged over the cluster's settings. */
    change?: SettingsChange;
    /** That change's files, while the cluster has yet to get them. */
    newSet?: SealedSet;
    /** The downloads are not pruned, because a later run is to use them. */
    keepsDownloads?: boolean;
  };

export function upgradeSpecOf(
  config: Config,
  step: UpgradeStep,
  { kubeconfig, phase }: { kubeconfig?: string; phase?: string } = {},
): UpgradeSpec {
  const { installs, movesKubeconfig, ...mode } = upgradeMode(config, step, phase);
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
    config,
    mode,
    movesKubeconfig,
    kubeconfig,
    install: installs && wantsInstall(config) ? installSpecOf(config) : undefined,
  };
}
