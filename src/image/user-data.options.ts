import { type More, type OptionRule, own } from '../config/options.ts';

const REPEATABLE: More = { collect: (values) => values };

export const USER_DATA_OPTIONS: OptionRule[] = [
  own('--file <local:remote>', 'userData.files', 'a file or folder to put on the machine; repeatable', REPEATABLE),
  own(
    '--in-image <path>',
    'userData.inImage',
    'a path of the config that the machine has already; repeatable',
    REPEATABLE,
  ),
];

export const FIRST_MACHINE_OPTIONS: OptionRule[] = [
  own('--ca <folder>', 'userData.ca', "the CAs that 'nodeboot certs ca' has made"),
  own(
    '--init-within <duration>',
    'initWithin',
    'once the CA is older, the machine only joins, as a replacement; 0 is never (default: 168h)',
  ),
];
