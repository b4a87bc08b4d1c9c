import { readMaxUnavailable } from '../../config/cluster-values.ts';
import { boolean, choice, lazyMapping, list, text } from '../../config/schemas/basics.ts';
import { KEY_NAMES } from './steps.ts';

export const ROTATE_CONFIG_FIELDS = {
  rotate: lazyMapping(() => ({
    key: choice(...KEY_NAMES),
    ca: text(),
    giveUp: list(text()),
    maxUnavailable: text(readMaxUnavailable),
    ignorePreflightErrors: list(text()),
    dryRun: boolean,
  })),
};
