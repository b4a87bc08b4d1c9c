import { type Plan, requireApplicable } from '../engine/compare.ts';
import { enforce, ignoreFailures, isIgnored } from '../health/preflight.ts';
import type { GuardChange } from '../control-plane/stored-data.kind.ts';
import type { Run } from '../engine/run.ts';
import type { ErrorCode } from '../support/error-codes.ts';
import { type Finding, fatal } from '../support/findings.ts';

/** Puts the findings and the changes that are refused into the result, and throws one error for all that fail. */
export function requireSafePlan(run: Run, plan: Plan, findings: Finding[], ignoredChecks: string[]): void {
  const changes: GuardChange[] = plan.changes;
  const weighed = ignoreFailures([...findings, ...changes.flatMap(({ finding }) => finding ?? [])], ignoredChecks);
  const refusals = changes.flatMap(({ refusal, finding }) => (refusal && !finding ? refusal : []));
  run.result.checks = [
    ...weighed,
    ...refusals.map(({ code, message, hint }) => fatal(CHECK_OF[code] ?? 'StaticPodManifest', message, hint)),
  ];
  // Refusals of one kind keep their own error code, if nothing else is wrong.
  const isAlone =
    weighed.every(({ outcome }) => outcome !== 'fail') && new Set(refusals.map(({ code }) => code)).size === 1;
  enforce(isAlone ? weighed : run.result.checks, run.reporter);
  liftRefusals(plan, ignoredChecks);
  requireApplicable(plan);
}

const CHECK_OF: Partial<Record<ErrorCode, string>> = { PKI_UNUSABLE: 'Certificates', ETCD_DATA_MISSING: 'EtcdData' };

/** Takes out of a plan those refusals of the engine's guards that this run is told to ignore, and gives them as warnings. */
export function liftRefusals(plan: Plan, ignoredChecks: string[]): Finding[] {
  const changes: GuardChange[] = plan.changes;
  const lifted = changes.filter(({ finding }) => finding && isIgnored(finding, ignoredChecks));
  plan.changes = changes.filter((change) => !lifted.includes(change));
  for (const change of lifted) change.hidden = true;
  return lifted.map(({ finding }) => ({ ...finding!, outcome: 'warn' }));
}
