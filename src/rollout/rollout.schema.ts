import { readMaxUnavailable, readSelector, readWholeVersion } from '../config/cluster-values.ts';
import { boolean, choice, integer, lazyMapping, list, text } from '../config/schemas/basics.ts';
import { readFilePair, readReleaseVersion } from '../config/values.ts';
import { RESTARTABLE } from './task.ts';

export const ROLLOUT_CONFIG_FIELDS = {
  rollout: lazyMapping(() => ({
    kubernetesVersion: text(readWholeVersion),
    selector: text(readSelector),
    files: list(text(readFilePair)),
    removeAddons: list(text()),
    containerdVersion: text(readReleaseVersion),
    restart: choice(...RESTARTABLE),
    reboot: boolean,
    ifRequired: boolean,
    to: integer(1),
    replace: boolean,
    maxUnavailable: text(readMaxUnavailable),
    skipDrain: boolean,
    deleteEmptyDirData: boolean,
    force: boolean,
    allowExperimentalUpgrades: boolean,
    allowRCUpgrades: boolean,
    ignorePreflightErrors: list(text()),
    dryRun: boolean,
  })),
};

export const ROLLOUT_NOTES = { 'rollout.reboot': 'reboot the nodes, as the command rollout reboot does' };
