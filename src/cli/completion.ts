import tab from '@bomb.sh/tab/commander';
import type { Command } from 'commander';

/** Prints a `VALUE<tab>DESCRIPTION` line for each word that can take the place of the last of `words`. */
export function printCompletions(program: Command, words: string[]): void {
  const tree = tab(program);
  tree.commands.delete('complete');
  for (const option of [...tree.commands.values()].flatMap(({ options }) => [...options.values()])) {
    // An option that a config schema checks names its choices only in its description, as in "a, b or c".
    const choices = /(?:^|: )((?:[a-z]+, )*[a-z]+ or [a-z]+)(?: \(|$)/.exec(option.description)?.[1]?.split(/, | or /);
    if (choices) option.handler = (offer) => choices.forEach((choice) => offer(choice, ''));
  }
  // Bash makes three words of --name=value. After a lone dash, the library would offer only short options.
  const last = words.at(-1) ?? '';
  tree.parse([...words.slice(0, -1).filter((word) => word !== '='), last.replace(/^=$/, '').replace(/^-$/, '--')]);
}
