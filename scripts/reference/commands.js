import { sectionsOf } from '../../src/cli/command.ts';
import { groupCommands, groupOptions } from '../../src/cli/help.ts';
import { pathOf } from '../../src/cli/invocation.ts';
import { createProgram } from '../../src/cli/program.ts';
import { block, code, page, prose, table } from './markdown.js';

export function commandsPage() {
  const program = createProgram();
  const groups = [...groupCommands(program, childrenOf(program))];
  const commands = groups.flatMap(([, members]) => members.flatMap(withDescendants));
  const shared = commands
    .find((command) => command.name() === 'init')
    .options.filter(isOfEveryCommand)
    .toSorted((a, b) => a.hidden - b.hidden);
  const row = (command) => [`[${code(command.name())}](#nodeboot-${command.name()})`, prose(command.description())];
  return page(
    'Commands',
    'src/cli',
    'An option may stand before or after its subcommand. Most stand for a [config field](config.md), and outrank it.',
    groups.map(([title, members]) => table([title, 'What it does'], members.map(row))),
    'Every command takes `--help`, and these. `nodeboot --version` prints its version.',
    optionTables(new Map([['Options of every command', shared]])),
    commands.map((command, index) => describeCommand(command, commands.slice(0, index))),
  );
}

const childrenOf = (command) => command.commands.filter((child) => !child.name().startsWith('__'));
const withDescendants = (command) => [command, ...childrenOf(command).flatMap(withDescendants)];
const nameOf = (command) => `nodeboot ${pathOf(command)}`;

const isOfEveryCommand = ({ long, argChoices }) =>
  ['--verbose', '--v', '--vmodule', '--rootfs'].includes(long) || (long === '--output' && argChoices.length === 2);

const ownOptions = (command) => command.options.filter((option) => !isOfEveryCommand(option));

function describeCommand(command, earlier) {
  const isGroup = command.options.length === 0;
  const usage = command.usage().replace(' [command]', '');
  const operands = command.registeredArguments.filter(({ description }) => description);
  const sections = Object.entries(isGroup ? {} : (sectionsOf.get(command) ?? {}));
  return [
    `${command.parent.parent ? '###' : '##'} ${nameOf(command)}`,
    `${prose(command.description()).replace(/^./, (first) => first.toUpperCase())}.`,
    !isGroup && block('text', [`${nameOf(command)} ${usage}`]),
    operands.length > 0 &&
      table(
        ['Argument', 'Meaning'],
        operands.map((item) => [code(item.name()), prose(item.description)]),
      ),
    describeOptions(command, earlier),
    sections.map(([title, lines]) => [`${title}:`, block(title === 'Examples' ? 'sh' : 'text', lines)]),
  ];
}

/** A subcommand whose options are nearly those of an earlier command refers to that. */
function describeOptions(command, earlier) {
  const options = ownOptions(command);
  const lackedBy = (other) => (option) =>
    !other.options.some(({ flags, description }) => flags === option.flags && description === option.description);
  const distance = (other) =>
    options.filter(lackedBy(other)).length + ownOptions(other).filter(lackedBy(command)).length;
  const isSubcommand = command.parent.parent !== null;
  const near = earlier.filter((other) => isSubcommand && distance(other) < options.length / 3);
  const [base] = near.toSorted((a, b) => distance(a) - distance(b));
  if (!base) return optionTables(groupOptions(command, options));
  const lacking = ownOptions(base).filter(({ long }) => !options.some((option) => option.long === long));
  const except = lacking.length > 0 ? `, except ${lacking.map(({ long }) => code(long)).join(', ')}` : '';
  const more = options.filter(lackedBy(base));
  return [`It takes the options of ${code(nameOf(base))}${except}.`, optionTables(new Map([['More options', more]]))];
}

const optionTables = (groups) =>
  [...groups].map(([title, options]) => options.length > 0 && table([title, 'Meaning'], options.map(optionRow)));

function optionRow({ flags, description, argChoices, mandatory }) {
  const choices = argChoices ? `: ${argChoices.map(code).join(', ')}` : '';
  return [
    code(flags),
    `${prose(description || "taken for kubeadm's sake, and ignored")}${choices}${mandatory ? '. Required' : ''}`,
  ];
}
