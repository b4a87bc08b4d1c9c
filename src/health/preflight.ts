import { NodebootError } from '../support/errors.ts';
import { type Finding, asStoredCheck } from '../support/findings.ts';
import type { Reporter } from '../support/reporter.ts';

const isIgnorable = ({ outcome, assumed, isFatal }: Finding): boolean => outcome === 'fail' && !assumed && !isFatal;

/** Whether a list of ignored checks lifts a check. */
export function isIgnored({ check, guardsData }: Pick<Finding, 'check' | 'guardsData'>, ignored: string[]): boolean {
  const lifting = guardsData ? [check] : [check, 'all'].flatMap((name) => [name, asStoredCheck(name)]);
  return ignored.some((name) => lifting.some((other) => other.toLowerCase() === name.toLowerCase()));
}

/** Turns the named failures into warnings. A missing fact stays a failure, since nothing could be rendered without it. */
export function ignoreFailures(findings: Finding[], ignored: string[]): Finding[] {
  return findings.map((finding) =>
    isIgnorable(finding) && isIgnored(finding, ignored) ? { ...finding, outcome: 'warn' } : finding,
  );
}

/** Turns every failure into a warning that states the default in use, for a run that does not concern this host. */
export const tolerateFailures = (findings: Finding[]): Finding[] =>
  findings.map((finding) => {
    if (finding.outcome !== 'fail') return finding;
    const message = finding.assumed ? `${finding.message}; assuming ${finding.assumed}` : finding.message;
    return { ...finding, outcome: 'warn', message };
  });

/** Reports the warnings, and throws one error for all the failures. */
export function enforce(findings: Finding[], reporter: Reporter): void {
  for (const { check, outcome, message, hint } of findings) {
    if (outcome === 'warn' || outcome === 'unknown')
      reporter.warn(`[${check}] ${message}.${hint ? ` ${hint}` : ''}`, 'CHECK');
  }
  const failures = findings.filter(({ outcome }) => outcome === 'fail');
  if (failures.length === 0) return;
  const ignorable = [...new Set(failures.filter(isIgnorable).map(({ check }) => check))];
  throw new NodebootError(
    'PREFLIGHT_FAILED',
    failures.map(({ check, message }) => `[${check}] ${message}`).join('\n'),
    [
      ...new Set(failures.flatMap(({ check, hint }) => (hint ? [`[${check}] ${hint}`] : []))),
      ...(ignorable.length > 0 ? [`To go on regardless: --ignore-preflight-errors=${ignorable.join(',')}`] : []),
    ].join('\n'),
  );
}

/** The same for the checks of a machine image, none of which can be ignored. */
export function requireSoundImage(findings: Finding[]): void {
  const failures = findings.filter(({ outcome }) => outcome === 'fail');
  if (failures.length === 0) return;
  throw new NodebootError(
    'IMAGE_UNFIT',
    failures.map(({ check, message }) => `[${check}] ${message}`).join('\n'),
    [...new Set(failures.map(({ hint }) => hint))].join('\n'),
  );
}
