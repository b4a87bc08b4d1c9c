import { basename } from 'node:path';
import type { Command } from 'commander';
import {
  NODEBOOT_CONFIG,
  addConfigOptions,
  addExamples,
  isDryRun,
  ownFieldsOf,
  readConfig,
  setJob,
} from '../../cli/command.ts';
import type { Job } from '../../cli/execute.ts';
import { changesSection, dryRunText, table } from '../../cli/format.ts';
import { ROLLBACK_OPTIONS } from '../upgrade.options.ts';
import type { RollbackResult } from './rollback.ts';

export function addRollback(program: Command): void {
  const command = program
    .command('rollback')
    .description('take this node back to before its last change, and keep all that the cluster has stored');
  addConfigOptions(command, ROLLBACK_OPTIONS, NODEBOOT_CONFIG);
  addExamples(
    setJob(command, rollbackJob),
    'nodeboot rollback --list',
    'nodeboot rollback --dry-run',
    'nodeboot rollback --yes',
  );
}

const rollbackJob = (command: Command): Job<RollbackResult> => ({
  async run(context, { confirm }) {
    const config = await readConfig(context, command, 'upgrade');
    return (await import('./rollback.ts')).rollback(config, context, { confirm });
  },
  recorded: () => !isList(command) && !isDryRun(command),
  text(result) {
    const { changed, changes, generation, generations } = result;
    if (isList(command)) return listText(result);
    if (isDryRun(command)) return dryRunText(result);
    if (changed) return `${changesSection('Changes', changes)}This node is back at generation ${generation}.\n`;
    const next = generations.findLast(
      ({ number, state, isUpkeep }) => number < generation! && state === 'kept' && !isUpkeep,
    );
    const advice = next ? ` To go further back: nodeboot rollback --to ${next.number}` : '';
    return `This node has gone back to generation ${generation} already; nothing changed.${advice}\n`;
  },
});

const isList = (command: Command): boolean => !!(ownFieldsOf(command).rollback?.list ?? command.opts().list);

const MAX_NAMED = 4;

function listText({ generations }: RollbackResult): string {
  if (generations.length === 0) return 'No generation is kept: nodeboot has changed nothing on this host.\n';
  const rows = generations.map(({ number, version = '', endedAt, command, state, changed }) => {
    const more = changed.length > MAX_NAMED ? [`${changed.length - MAX_NAMED} more`] : [];
    return [
      String(number),
      version,
      state,
      endedAt,
      command,
      [...changed.slice(-MAX_NAMED).map((id) => basename(id)), ...more].join(', '),
    ];
  });
  return table([['GENERATION', 'VERSION', 'STATE', 'UNTIL', 'ENDED BY', 'WHICH CHANGED'], ...rows], '');
}
