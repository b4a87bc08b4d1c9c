import {
  LIST,
  type OptionRule,
  TIMEOUT_OPTION,
  YES_OPTION,
  dryRunOption,
  ignoreOption,
  own,
} from '../../config/options.ts';

export const ROTATE_OPTIONS: OptionRule[] = [
  own('ARGUMENT', 'rotate.key', 'the key to replace'),
  YES_OPTION,
  own('--ca <folder>', 'rotate.ca', "your own new CAs, laid out as 'certs ca --out' writes them"),
  own('--give-up <nodes>', 'rotate.giveUp', 'go on without these workers, which cannot take part', LIST),
  own('--max-unavailable <n>', 'rotate.maxUnavailable', 'workers at one time, such as 3 or 10% (default: 1)'),
  ignoreOption('rotate'),
  dryRunOption('rotate'),
  { ...TIMEOUT_OPTION, description: 'for each step of each node (default: 10m)' },
];
