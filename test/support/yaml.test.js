// The lab holds both lists to kubectl.
import test from 'ava';
import { parseYamlFields, toYaml } from '../../src/support/yaml.ts';
import { BARE_WORDS, trickyStrings } from '../helpers/yaml-strings.js';

test('every string reads back as it was, as a value and as a key', (t) => {
  for (const text of trickyStrings(3000)) t.deepEqual(parseYamlFields(toYaml({ [text]: [text] })), { [text]: [text] });
});

test('a bare word has the type that Kubernetes gives it', (t) => {
  for (const [word, value] of BARE_WORDS) t.is(parseYamlFields(`a: ${word}`).a, value, word);
});
