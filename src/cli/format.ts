import type { Result } from '../workflows/run.ts';

/** Rows with their columns aligned, each on a line. */
export function table(rows: string[][], indent = '  '): string {
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  return rows
    .map(
      (row) =>
        `${indent}${row
          .map((cell, column) => cell.padEnd(widths[column] ?? 0))
          .join('  ')
          .trimEnd()}\n`,
    )
    .join('');
}

export const section = (title: string, rows: string[][]): string => (rows.length > 0 ? `${title}\n${table(rows)}` : '');

export const factsSection = ({ facts = {} }: Partial<Result>): string =>
  section(
    'Facts',
    Object.entries(facts).flatMap(([name, fact]) => (fact ? [[name, String(fact.value), `(${fact.source})`]] : [])),
  );

export const changesSection = (title: string, changes: Result['changes'] = []): string =>
  section(
    title,
    changes.map(({ action, target }) => [action, target]),
  );

export function dryRunText(result: Result): string {
  const patches = result.changes.filter(({ action }) => action === 'patch').map(({ target }) => `# patch ${target}\n`);
  const changes = `${result.diff}${patches.join('')}` || 'Nothing would change.\n';
  return `${factsSection(result)}\n${changes}\nThis was a dry run: nothing was written.\n`;
}
