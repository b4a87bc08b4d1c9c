import { own } from '../config/options.ts';

export const HARDENED_OPTION = own(
  '--hardened',
  'hardened',
  'encrypt Secrets, keep an audit log, check the kubelets and guard joins, with the CIS settings that break no workload',
);
