import { type OptionRule, TIMEOUT_OPTION, TOKEN_FILE_OPTION, dryRunOption, own, rule } from '../config/options.ts';

export const RENEW_OPTIONS: OptionRule[] = [
  own('--if-due', 'renew.ifDue', 'only after two thirds of their life, and one control plane at a time'),
  dryRunOption('renew'),
  rule(
    '--token <token>',
    'discovery.tlsBootstrapToken',
    "a bootstrap token, for a node's certificate that has expired",
    {
      kind: 'JoinConfiguration',
    },
  ),
  TOKEN_FILE_OPTION,
  TIMEOUT_OPTION,
];

export const CA_OPTIONS: OptionRule[] = [
  own('--out <folder>', 'ca.out', 'where to write them, laid out as in /etc/kubernetes/pki'),
  dryRunOption('ca'),
  { ...TIMEOUT_OPTION, description: 'how long to wait for a config from a pipe (default: 5m)' },
];
