import { type Plan, requireApplicable } from '../engine/compare.ts';
import { KUBELET_SERVICE } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import type { Outputs, Session } from '../engine/session.ts';
import { enforce, ignoreFailures, isIgnored } from '../health/preflight.ts';
import type { ErrorCode } from '../support/error-codes.ts';
import type { NodebootError } from '../support/errors.ts';
import { type Finding, fatal } from '../support/findings.ts';
import type { ObservedNode } from './inputs.ts';
import { isRisky, validateKubelet } from './preflight/kubelet-validation.observe.ts';

/** Compares and applies a node's resources. Before any change, the kubelet validates its new settings. */
export const convergeNode = async (session: Session, node: ObservedNode, resources: Resource[]): Promise<Outputs> =>
  applyToNode(session, node, await session.compare(resources));

export async function applyToNode(session: Session, node: ObservedNode, plan: Plan): Promise<Outputs> {
  enforce(dropIgnoredRefusals(plan, node.spec.ignoredChecks), session.reporter);
  if (plan.view.changesOf(KUBELET_SERVICE).length > 0 && isRisky(node)) await validateKubelet(session, node);
  return session.apply(plan).catch((error: unknown) => {
    const hasAsked = !node.existing.identity && session.result.timings.certificate !== undefined;
    const removal =
      node.role === 'control-plane'
        ? `nodeboot remove ${node.name}`
        : `kubectl delete node ${node.name} --ignore-not-found`;
    const left = `this run's certificate request for an hour, and may keep a Node: ${removal}`;
    if (hasAsked && (error as NodebootError).exitCode === 6)
      session.reporter.warn(`The cluster keeps ${left}`, 'LEFT_OVER');
    throw error;
  });
}

/** Puts the findings and the changes that are refused into the result, and throws one error for all that fail. */
export function requireSafePlan(run: Run, plan: Plan, findings: Finding[], ignoredChecks: string[]): void {
  const { changes } = plan;
  const checked = ignoreFailures([...findings, ...changes.flatMap(({ finding }) => finding ?? [])], ignoredChecks);
  const refusals = changes.flatMap(({ refusal, finding }) => (refusal && !finding ? refusal : []));
  run.result.checks = [
    ...checked,
    ...refusals.map(({ code, message, hint }) => fatal(CHECK_OF[code] ?? 'StaticPodManifest', message, hint)),
  ];
  // Refusals of one kind keep their own error code, if nothing else is wrong.
  const keepsCode =
    checked.every(({ outcome }) => outcome !== 'fail') && new Set(refusals.map(({ code }) => code)).size === 1;
  enforce(keepsCode ? checked : run.result.checks, run.reporter);
  dropIgnoredRefusals(plan, ignoredChecks);
  requireApplicable(plan);
}

const CHECK_OF: Partial<Record<ErrorCode, string>> = { PKI_UNUSABLE: 'Certificates', ETCD_DATA_MISSING: 'EtcdData' };

/** Takes out of a plan the refusals that --ignore-preflight-errors names, and gives them as warnings. */
function dropIgnoredRefusals(plan: Plan, ignoredChecks: string[]): Finding[] {
  const { changes } = plan;
  const ignored = changes.filter(({ finding }) => finding && isIgnored(finding, ignoredChecks));
  plan.changes = changes.filter((change) => !ignored.includes(change));
  for (const change of ignored) change.hidden = true;
  return ignored.map(({ finding }) => ({ ...finding!, outcome: 'warn' }));
}
