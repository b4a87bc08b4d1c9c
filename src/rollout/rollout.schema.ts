import { readMaxUnavailable, readSelector, readWholeVersion } from '../config/cluster-values.ts';
import { boolean, integer, lazyMapping, list, text } from '../config/schemas/basics.ts';

export const ROLLOUT_CONFIG_FIELDS = {
  rollout: lazyMapping(() => ({
    kubernetesVersion: text(readWholeVersion),
    selector: text(readSelector),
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
