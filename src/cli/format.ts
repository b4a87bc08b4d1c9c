import type { Result } from '../engine/run.ts';
import type { Fact, Finding } from '../support/findings.ts';

/** Rows with their columns aligned, each on a line. */
export function table(rows: string[][], indent = '  '): string {
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const pad = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return rows.map((row) => `${indent}${pad(row).trimEnd()}\n`).join('');
}

export const section = (title: string, rows: (string | string[])[]): string =>
  rows.length > 0 ? `${title}\n${table(rows.map((row) => [row].flat()))}` : '';

export function factsSection({ facts = {} }: Partial<Result>): string {
  const known = Object.entries(facts).filter(([, fact]) => fact);
  return section('Facts', known.map(factRow));
}

const factRow = ([name, { value, source }]: [string, Fact<unknown>]): string[] => [name, String(value), `(${source})`];
const checkRow = ({ outcome, check, message }: Finding): string[] => [outcome, check, message];
const changeRow = ({ action, target }: Result['changes'][number]): string[] => [action, target];

export const checksSection = ({ checks = [] }: Partial<Result>): string => section('Checks', checks.map(checkRow));

export const changesSection = (title: string, changes: Result['changes'] = []): string =>
  section(title, changes.map(changeRow));

export function dryRunText(result: Result): string {
  const changes = result.diff || 'Nothing would change.\n';
  return `${factsSection(result)}\n${changes}\nThis was a dry run: nothing was written.\n`;
}

/** For a dry run with too many changes to show in full. */
export function dryRunSummary(result: Result): string {
  const isObject = ({ action }: Result['changes'][number]): boolean => ['create', 'update', 'patch'].includes(action);
  const lines = (changes: Result['changes']): string[][] => {
    const groups = new Map<string, string[]>();
    for (const { action, target } of changes) {
      const cut = target.lastIndexOf('/') + 1;
      const key = `${action} ${target.slice(0, cut)}`;
      groups.set(key, [...(groups.get(key) ?? []), target.slice(cut)]);
    }
    return [...groups].map(([key, names]) => [key, names.join(', ')]);
  };
  const summary =
    section('On this host', lines(result.changes.filter((change) => !isObject(change)))) +
    section('In the cluster', lines(result.changes.filter(isObject)));
  return `${factsSection(result)}${summary || 'Nothing would change.\n'}\nThis was a dry run: nothing was written. --diff shows it in full.\n`;
}

/** The time until a date, in its largest whole unit. */
export function timeLeft(date: string): string {
  const minutes = Math.floor((Date.parse(date) - Date.now()) / 60_000);
  if (!(minutes >= 0)) return 'expired';
  if (minutes < 60) return `${minutes}m`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / (24 * 60))}d`;
}
