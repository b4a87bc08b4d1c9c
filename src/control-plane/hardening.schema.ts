import { boolean } from '../config/schemas/basics.ts';

export const HARDENING_CONFIG_FIELDS = { hardened: boolean };
