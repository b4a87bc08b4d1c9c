import { type Run, createKeeper } from '../engine/run.ts';
import { PROBES, type ProbeName } from '../registry/probes.ts';
import { maskSecrets } from '../support/secrets.ts';
import { excerpt } from '../support/text.ts';
import { TimedOut, withAbort } from '../support/waiting.ts';
import { type Observation, type ProbeRow, type Probing, ask, unclear } from './probe.ts';
import type { Subject } from './subject.observe.ts';

/** An observation as `status` reports it. */
export interface Probe extends Pick<Observation, 'outcome' | 'observed' | 'hint'> {
  name: ProbeName;
  /** The probe from whose failure this one follows. */
  causedBy?: ProbeName;
}

export type Diagnosed = Observation & Probe;

type Row = ProbeRow<ProbeName>;

/** With the start of the process, this keeps `status` within 3 s. */
export const PROBE_WAIT_MS = 2200;

// A probe's own questions end first, so that it can say which of them went unanswered.
const LAST_SHARE = 1.05;

/** The probes that can say why a node does not work, for a command that is starting or changing it. */
export const causeProbes = ({ role }: Subject): Row[] =>
  PROBES.filter((row: Row) => !row.isReportOnly && row.when({ role, isLive: true, isNode: true }));

/** Runs the probes side by side under one deadline, and marks each failure that follows from another. */
export async function diagnose(
  run: Run,
  subject: Subject,
  rows: Row[],
  waitMs = PROBE_WAIT_MS,
  report: Probing['report'] = {},
): Promise<Diagnosed[]> {
  // A run may diagnose more than once, and must not be given an earlier answer.
  const { keep, close } = createKeeper();
  const findings = await withAbort(run.signal, async (signal) => {
    const probing = { ...run, signal, keep, subject, report, msLeft: timeLeftOf(run, waitMs) };
    const runProbe = async ({ name, probe, breaks }: Row): Promise<Diagnosed[]> => {
      // Probes share their questions, so one that has ended must not end those which it was the first to ask.
      const { value, error } = await run.timed(`probe ${name}`, () => ask(probing, () => probe(probing), LAST_SHARE));
      const why = error instanceof TimedOut ? 'The probe did not end in time' : error?.message;
      return (value ?? [unclear(why!)]).map((found) => ({
        name,
        breaks,
        ...found,
        observed: printable(found.observed),
      }));
    };
    return (await Promise.all(rows.map(runProbe))).flat();
  }).finally(close);
  return findings.map((finding) => ({ ...finding, causedBy: firstCause(finding, findings)?.name }));
}

const printable = (text: string): string => excerpt(maskSecrets(text), 1000);

/**
 * On a host that is starved of CPU everything answers late, which is no fault. So the time that this process has been
 * at work is no part of the wait, and the wait is at least twice as long.
 */
function timeLeftOf({ host: { system } }: Run, waitMs: number): Probing['msLeft'] {
  const began = performance.now();
  const busyBefore = system.busyMs();
  return (share) => {
    const busy = system.busyMs() - busyBefore;
    return began + busy + share * Math.max(waitMs - busy, 2 * busy) - performance.now();
  };
}

function firstCause(finding: Diagnosed, all: Diagnosed[]): Diagnosed | undefined {
  if (finding.outcome !== 'fail' && finding.outcome !== 'unknown') return undefined;
  const explains = (other: Diagnosed): boolean =>
    other.outcome === 'fail' &&
    other.name !== finding.name &&
    (mayBreak(other, finding.name) || isAboutSameFile(other, finding));
  const cause = all.find(explains);
  const rest = all.filter((other) => other !== finding);
  return cause && (firstCause(cause, rest) ?? cause);
}

export const mayBreak = ({ breaks }: Diagnosed, other: ProbeName): boolean => !!breaks?.includes(other);

const CREDENTIAL = /\.(crt|key|pem)$|^\/etc\/kubernetes\/[^/]+\.conf$/;

/** Drift of a file is no news if another probe has said what is wrong with it. */
const isAboutSameFile = (other: Diagnosed, { name, path }: Diagnosed): boolean =>
  name === 'drift' &&
  path !== undefined &&
  (other.name === 'certificates' ? CREDENTIAL.test(path) : path === other.path);

export const isCause = ({ outcome, causedBy }: Probe): boolean => outcome === 'fail' && !causedBy;

/** Without the fields that only a diagnosis needs. */
export const asProbe = ({ name, outcome, observed, hint, causedBy }: Probe): Probe => ({
  name,
  outcome,
  observed,
  ...(hint && { hint: maskSecrets(hint) }),
  ...(causedBy && { causedBy }),
});
