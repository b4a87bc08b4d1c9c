import type { Host } from '../host/host.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError, messageOf } from '../support/errors.ts';
import { type Finding, asStoredCheck, unknown } from '../support/findings.ts';
import type { Reporter } from '../support/reporter.ts';
import type { Flag } from '../kubelet/flag.ts';

/** The kubelet that is about to be started, for checks to validate the host against. */
export interface CheckContext {
  host: Host;
  nodeName: string;
  kubeletPath: string;
  kubeletVersion: string;
  /** The flags that nodeboot writes. */
  ownFlags: Flag[];
  /** Every flag that the kubelet will get, other drop-ins and environment files included. */
  flags: Flag[];
  config: Fields;
  /** False while the cluster's kubelet config, which may change `config`, has not been fetched. */
  configIsFinal: boolean;
  /** The file that has the last word on the command line. */
  commandOrigin: string;
  service: { pid: number | undefined; masked: boolean } | undefined;
  /** This run installs it. */
  isKubeletComing?: boolean;
}

export type Check<S = CheckContext> = (context: S) => Finding[] | Promise<Finding[]>;

/** Runs the checks at once. One that cannot do its work says so, and does not hide the others. */
export async function runChecks<S>(checks: Check<S>[], context: S): Promise<Finding[]> {
  const run = async (check: Check<S>): Promise<Finding[]> => {
    try {
      return await check(context);
    } catch (error) {
      if (!(error instanceof NodebootError)) throw error;
      return [unknown('Preflight', `A check could not be made. ${messageOf(error)}`)];
    }
  };
  return (await Promise.all(checks.map(run))).flat();
}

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
    if (outcome === 'warn' || outcome === 'unknown') reporter.warn(`[${check}] ${message}.${hint ? ` ${hint}` : ''}`);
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
