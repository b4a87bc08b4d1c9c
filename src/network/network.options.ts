import { own } from '../config/options.ts';

export const POD_NETWORK_OPTION = own(
  '--pod-network <name>',
  'podNetwork',
  "builtin, builtin-vxlan for a cloud that drops pods' packets, or none (default: none)",
);
