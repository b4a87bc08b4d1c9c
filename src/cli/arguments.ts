import type { Command, Option } from 'commander';

/**
 * A command line as kubeadm takes it, in the form that commander does. A flag may stand before the subcommand that it
 * is for, and may be written `--force=true` or `-v=5`.
 */
export function arrangeArguments(program: Command, args: string[]): { command: Command; words: string[] } {
  const names: string[] = [];
  const rest: string[] = [];
  const waiting = [...args];
  let command = program;
  let hasOperand = false;
  for (let word = waiting.shift(); word !== undefined; word = waiting.shift()) {
    const child: Command | undefined = hasOperand ? undefined : command.commands.find((item) => item.name() === word);
    if (child) {
      command = child;
      names.push(word);
    } else if (word === '--') {
      rest.push(word, ...waiting.splice(0));
    } else if (word.startsWith('-')) {
      rest.push(...fromGoSyntax(command, word), ...waiting.splice(0, findOption(command, word)?.required ? 1 : 0));
    } else {
      hasOperand = true;
      rest.push(word);
    }
  }
  return { command, words: [...names, ...rest] };
}

/** The command's own, or else that of a command below it. */
const findOption = (command: Command, flag: string): Option | undefined =>
  command.options.find(({ long, short }) => flag === long || flag === short) ??
  command.commands.map((child) => findOption(child, flag)).find(Boolean);

function fromGoSyntax(command: Command, word: string): string[] {
  const [, name = '', value = ''] = /^(--?[\w-]+)=(.*)$/s.exec(word) ?? [];
  if (findOption(command, name)?.isBoolean()) {
    if (/^(1|t|true)$/i.test(value)) return [name];
    if (/^(0|f|false)$/i.test(value))
      return findOption(command, `--no${name.slice(1)}`)?.long ? [`--no${name.slice(1)}`] : [];
  }
  return name.length === 2 ? [name, value] : [word];
}
