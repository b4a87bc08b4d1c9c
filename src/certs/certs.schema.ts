import { boolean, lazyMapping, text } from '../config/schemas/basics.ts';

export const CERTS_CONFIG_FIELDS = {
  renew: lazyMapping(() => ({ ifDue: boolean, dryRun: boolean })),
  ca: lazyMapping(() => ({ out: text(), dryRun: boolean })),
};
