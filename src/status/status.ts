import { type NodeOption, optionsOfNode } from '../config/node-options.ts';
import { JOURNAL, readUnfinished } from '../engine/journal.ts';
import { findLockHolder } from '../engine/lock.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { finishHint } from '../engine/unfinished.ts';
import { type Diagnosed, PROBE_WAIT_MS, type Probe, asProbe, diagnose, isCause } from '../health/diagnose.ts';
import { type Observation, type ProbeReport, failing, unclear } from '../health/probe.ts';
import { readSubject } from '../health/subject.observe.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { PROBES } from '../registry/probes.ts';
import type { State } from '../state/state.ts';
import { NodebootError } from '../support/errors.ts';
import { CONFIG_ROOT } from '../support/paths.ts';
import { redactor } from '../support/redaction.ts';

export interface Status extends ProbeReport {
  /** What the failed probes observed, without the failures that follow from them. None on a healthy node. */
  problems: string[];
  probes?: Probe[];
  /** What the node has from its last join or init, and from its config files. */
  options?: ShownOption[];
}

export interface StatusOptions {
  /** How long to wait for what does not answer. */
  timeoutMs?: number;
}

/** Finds what is wrong with this node, and changes nothing. Throws UNHEALTHY if there is anything. */
export function status(context: Context, { timeoutMs = PROBE_WAIT_MS }: StatusOptions = {}): Promise<Result & Status> {
  return runCommand(context, Infinity, async (run) => {
    const report = await examineNode(run, timeoutMs);
    Object.assign(run.result, report);
    if (report.problems.length === 0) return report;
    const hints = new Set(report.probes.filter(isCause).flatMap(({ hint }) => hint ?? []));
    throw new NodebootError('UNHEALTHY', report.problems.join('\n'), [...hints].join('\n'));
  });
}

/**
 * For `status`, the daemon and the support bundle. What is only a warning goes to the reporter. The daemon gives its
 * list of watched paths, to which the probes add theirs.
 */
export async function examineNode(
  run: Run,
  waitMs: number,
  daemon?: { watch: string[] },
): Promise<Status & { probes: Probe[] }> {
  const report: Status = { drift: [], certificates: [], problems: [] };
  const subject = await readSubject(run.host.target);
  if (subject.state) report.options = showOptions(subject.state);
  const isLive = run.host.target.root === '/';
  const isNode = isLive ? subject.identity !== undefined || subject.role === 'standalone' : subject.role !== undefined;
  const rows = PROBES.filter(({ when }) => when({ role: subject.role, isLive, isNode, isDaemon: !!daemon }));

  const before = await probeRun(run);
  const found = await diagnose(run, subject, rows, waitMs, report);
  daemon?.watch.push(...new Set(found.flatMap(({ watch = [] }) => watch)));
  const other = (await probeRun(run)) ?? (before?.outcome === 'unknown' ? before : undefined);
  const probes = (other ? [{ name: 'run' as const, ...other }, ...found.map(besideRun(other))] : found).map(asProbe);
  for (const { name, outcome, observed, hint, causedBy } of probes) {
    const isNews = outcome === 'warn' || (outcome === 'unknown' && !causedBy);
    if (isNews) run.reporter.warn(`[${name}] ${observed}.${hint ? ` ${hint}` : ''}`, 'PROBE');
  }
  return { ...report, probes, problems: probes.filter(isCause).map(({ observed }) => observed) };
}

/** A node that is being changed passes through many states, and one that was left half changed has drift. */
const besideRun =
  (other: Observation) =>
  (found: Diagnosed): Diagnosed => {
    if (found.outcome !== 'fail') return found;
    if (other.outcome === 'unknown') return { ...found, outcome: 'unknown', causedBy: 'run' };
    return found.name === 'drift' || found.isTransient ? { ...found, causedBy: 'run' } : found;
  };

/** Whether another nodeboot is changing this node (`unknown`), or was killed while it did (`fail`). */
async function probeRun({ host }: Run): Promise<Observation | undefined> {
  // A run takes the lock before it writes its journal, and lets go after that is gone.
  const before = await findLockHolder(host);
  const journal = await readUnfinished(host.target, RESOURCE_KINDS);
  if (!journal) return undefined;
  const holder = (await findLockHolder(host)) ?? before;
  const writtenAt = (await host.target.stat(JOURNAL.open))?.modifiedAt ?? Infinity;
  const command = journal.owner ? `'nodeboot ${journal.owner.command}'` : "'nodeboot join' or 'init'";
  if (holder && holder.since <= writtenAt)
    return unclear(
      `Another nodeboot (process ${holder.pid}) is changing this node, as ${command} would`,
      'Look again when it has ended.',
    );
  return failing(`A run of ${command} was interrupted`, finishHint(journal));
}

export interface ShownOption extends NodeOption {
  /** The command that gave it, or the folder of config files. */
  source: string;
}

/** The options that the node has, without secrets. */
function showOptions({ command, inputs, overrides = inputs }: State): ShownOption[] {
  const given = optionsOfNode(command, overrides);
  const redact = redactor([]);
  return optionsOfNode(command, inputs).map(({ name, value }) => ({
    name,
    // A secret is told by its name as well as by its shape.
    value: redact(`${name}=${value}`).replace(/^[^=]*=/, ''),
    source: given.some((item) => item.name === name && item.value === value) ? `nodeboot ${command}` : CONFIG_ROOT,
  }));
}
