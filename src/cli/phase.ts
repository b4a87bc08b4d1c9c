import type { Command } from 'commander';
import { PHASES } from '../config/phases.ts';
import { addSection } from './command.ts';

/** `COMMAND phase NAME [PART]`. */
export function addPhaseCommand(parent: Command, name: keyof typeof PHASES): Command {
  const groups = new Map<string, string[]>();
  for (const [group = '', ...part] of PHASES[name].map((phase) => phase.split('/'))) {
    groups.set(group, [...(groups.get(group) ?? []), ...part]);
  }
  const lines = [...groups].map(([group, parts]) =>
    `${group} ${parts.length > 0 ? `all|${parts.join('|')}` : ''}`.trimEnd(),
  );
  const command = parent
    .enablePositionalOptions()
    .command('phase')
    .description(`run one phase of ${name}, under kubeadm's name for it`)
    .argument('<name...>');
  return addSection(command, 'Phases', lines);
}

/** Takes the phase's name off the arguments, which leaves those of the command itself. */
export function takePhase(command: Command, name: keyof typeof PHASES): string {
  const isGroup = PHASES[name].some((phase) => phase.startsWith(`${command.args[0]}/`));
  const phase = command.args.splice(0, isGroup ? 2 : 1).join('/');
  if (command.args.length > (name === 'join' || name === 'upgrade apply' ? 1 : 0))
    command.error(`error: too many arguments after the phase ${phase}`);
  return phase;
}
