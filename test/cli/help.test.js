import test from 'ava';
import { createProgram } from '../../src/cli/program.ts';

const all = (command) => [command, ...command.commands.flatMap(all)];
const headingsOf = (command) => command.helpInformation().match(/^\S.*:$/gm);

test("join's help has its options in groups, with the common ones first", (t) => {
  const [join] = createProgram('join').commands;
  t.deepEqual(headingsOf(join), [
    ...['Arguments:', 'Common options:', 'Tokens and trust:', 'This control plane:', 'The node:', 'Software:'],
    ...['This run:', 'Output:', 'Commands:'],
  ]);
  t.regex(join.helpInformation(), /Common options:\n {2}--config [^]*--token [^]*Tokens and trust:/);
});

test('every help lists each option once, and a long one has groups', (t) => {
  for (const command of all(createProgram())) {
    const [text, shown] = [command.helpInformation(), command.options.filter(({ hidden }) => !hidden)];
    for (const { flags } of shown) t.is(text.split(`\n  ${flags} `).length, 2, flags);
    if (shown.length > 14) t.true(headingsOf(command).includes('Common options:'), command.name());
  }
});

test('the commands are listed by task', (t) => {
  t.regex(createProgram().helpInformation(), /Build a cluster, and add nodes:\n {2}init [^]*recover:\n {2}status /);
});
