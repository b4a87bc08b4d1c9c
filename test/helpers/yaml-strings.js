import fc from 'fast-check';

const PIECES = [
  ...'0179_.+-eExXoObB:#&*!|>%@`\'"\\{}[],?=~ \t\n\r\0\u007F\u0085\u00A0\u2028\u2029\uFEFF\uFFFF😀',
  ...'yes No on OFF y n true null .inf .NaN << --- ... 2026-01-02 1:30'.split(' '),
];

/** Strings that one YAML parser or another would take for something else. */
export const trickyStrings = (count) => [
  ...['0o17', '0X1F', '0B11', '0750', '1_000', '1e3', 'a\u2028b', '', ' a', 'a\n', '\ta\nb'],
  ...fc.sample(fc.string({ unit: fc.constantFrom(...PIECES), maxLength: 5 }), { seed: 1, numRuns: count }),
];

/** Bare words, and what Kubernetes reads them as. */
export const BARE_WORDS = [
  ...['yes', 'Y', 'on', 'TRUE'].map((word) => [word, true]),
  ...['no', 'n', 'Off'].map((word) => [word, false]),
  ...Object.entries({
    '0750': 488,
    '0o17': 15,
    '0X1F': 31,
    '0B11': 3,
    '1_000': 1000,
    '-0x10': -16,
    '1e3': 1000,
    '.5': 0.5,
  }),
  ...['1:30', '2026-01-02', 'yEs', '0x', '1.2.3'].map((word) => [word, word]),
];
