import type { Command, Option } from 'commander';

/** A script that needs no other package, and starts no process as the user types. */
export function bashCompletion(program: Command): string {
  const commands = walk(program, 'nodeboot');
  const arm = (pattern: string, action: string): string => `    ${pattern}) ${action} ;;`;
  const valueArms = commands.flatMap(([path, command]) =>
    [...byChoices(command.options.filter(({ required }) => required))].map(([choices, options]) =>
      arm(
        options
          .flatMap(namesOf)
          .map((name) => `'${path} ${name}'`)
          .join(' | '),
        choices ? `words='${choices}'` : 'return',
      ),
    ),
  );
  const wordArms = commands.map(([path, command]) => {
    const help = command.createHelp();
    const names = [
      ...command.commands.map((child) => child.name()),
      ...command.registeredArguments.flatMap(({ argChoices = [] }) => argChoices),
    ];
    const options = help.visibleOptions(command).flatMap(({ long }) => long ?? []);
    return arm(`'${path}'`, `names='${names.join(' ')}' options='${options.join(' ')}'`);
  });
  return `# bash completion for nodeboot
_nodeboot() {
  local current=\${COMP_WORDS[COMP_CWORD]} previous=\${COMP_WORDS[COMP_CWORD - 1]} path=nodeboot word words names options
  COMPREPLY=()
  # Bash makes three words of --name=value.
  if [[ $current == = ]]; then current=; elif [[ $previous == = ]]; then previous=\${COMP_WORDS[COMP_CWORD - 2]}; fi
  for word in "\${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$path $word" in
${arm(commands.map(([path]) => `'${path}'`).join(' | '), 'path+=" $word"')}
    esac
  done
  case "$path $previous" in
${valueArms.join('\n')}
  esac
  case $path in
${wordArms.join('\n')}
  esac
  [[ $current == -* || -z $names ]] && names=$options
  mapfile -t COMPREPLY < <(compgen -W "\${words:-$names}" -- "$current")
}
complete -o default -F _nodeboot nodeboot
`;
}

const walk = (command: Command, path: string): [path: string, command: Command][] => [
  [path, command],
  ...command.commands.flatMap((child) => walk(child, `${path} ${child.name()}`)),
];

const namesOf = ({ long, short }: Option): string[] => [long, short].filter((name) => name !== undefined);

/** The options by the words that they take, which for most are none that could be listed. */
function byChoices(options: Option[]): Map<string, Option[]> {
  const groups = new Map<string, Option[]>();
  for (const option of options) {
    // An option that a config schema checks names its choices only in its description, as in "a, b or c".
    const described = /(?:^|: )((?:[a-z]+, )*[a-z]+ or [a-z]+)(?: \(|$)/.exec(option.description)?.[1];
    const choices = (option.argChoices ?? described?.split(/, | or /) ?? []).join(' ');
    groups.set(choices, [...(groups.get(choices) ?? []), option]);
  }
  return groups;
}
