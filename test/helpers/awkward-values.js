import fc from 'fast-check';
import { valueProblem } from '../../src/kubelet/env-file.render.ts';

export const AWKWARD_VALUES = [
  'a b',
  'a"b',
  'a\\b',
  'a$b',
  'memory.available<5%',
  "it's",
  '`id`',
  '$(id)',
  '${HOME}',
  '%H',
  'a\tb',
  'é€😀',
  ' ',
  '',
  '\\',
  '#;',
];

const special = fc.constantFrom(...' \t"\'\\`$%#;<>(){}*?~=,&|');

/** Any value that a flag may have, rich in the characters that mean something to systemd or a shell. */
export const anyValue = fc
  .string({ unit: fc.oneof(special, fc.string({ unit: 'binary', minLength: 1, maxLength: 1 })) })
  .filter((value) => !valueProblem(value));
