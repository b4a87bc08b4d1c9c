import { boolean, lazyMapping } from '../config/schemas/basics.ts';

export const CERTS_CONFIG_FIELDS = {
  renew: lazyMapping(() => ({ ifDue: boolean, dryRun: boolean })),
};
