import { type Plan, requireApplicable } from '../engine/compare.ts';
import { enforce, ignoreFailures } from '../preflight/preflight.ts';
import type { Run } from '../run/run.ts';
import { type Finding, fatal } from '../support/findings.ts';

/** Puts the findings and the changes that are refused into the result, and throws one error for all that fail. */
export function requireSafePlan(run: Run, plan: Plan, findings: Finding[], ignoredChecks: string[]): void {
  const weighed = ignoreFailures(findings, ignoredChecks);
  const refusals = plan.changes.flatMap(({ refusal }) => refusal ?? []);
  run.result.checks = [
    ...weighed,
    ...refusals.map(({ code, message, hint }) =>
      fatal(code === 'PKI_UNUSABLE' ? 'Certificates' : 'StaticPodManifest', message, hint),
    ),
  ];
  // Refusals of one kind keep their own error code, if nothing else is wrong.
  const isAlone =
    weighed.every(({ outcome }) => outcome !== 'fail') && new Set(refusals.map(({ code }) => code)).size === 1;
  enforce(isAlone ? weighed : run.result.checks, run.reporter);
  requireApplicable(plan);
}
