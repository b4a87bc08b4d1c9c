import type { Command } from 'commander';
import { PHASES } from '../config/phases.ts';

/** `COMMAND phase NAME [PART]`, whose arguments joined by a slash name the phase. */
export function addPhaseCommand(parent: Command, name: keyof typeof PHASES): Command {
  const groups = new Map<string, string[]>();
  for (const [group = '', ...part] of PHASES[name].map((phase) => phase.split('/'))) {
    groups.set(group, [...(groups.get(group) ?? []), ...part]);
  }
  const lines = [...groups].map(([group, parts]) =>
    `  ${group} ${parts.length > 0 ? `all|${parts.join('|')}` : ''}`.trimEnd(),
  );
  return parent
    .enablePositionalOptions()
    .command('phase')
    .description(`run one phase of ${name}, under kubeadm's name for it`)
    .argument('<name...>')
    .hook('preAction', (command) => {
      // The parent has taken these, and a --dry-run among them would be lost.
      const misplaced = parent.options.find((option) => parent.getOptionValueSource(option.attributeName()) === 'cli');
      if (misplaced) command.error(`error: ${misplaced.long} must come after the name of the phase`);
    })
    .addHelpText('after', `\nPhases:\n${lines.join('\n')}`);
}
