import type { Plan } from '../engine/compare.ts';
import type { Resource } from '../engine/resource.ts';
import type { Outputs, Session } from '../engine/session.ts';
import { isRisky, validateKubelet } from './kubelet-validation.observe.ts';
import { enforce } from '../health/preflight.ts';
import type { ObservedNode } from './inputs.ts';
import { KUBELET_SERVICE } from '../engine/ids.ts';
import type { NodebootError } from '../support/errors.ts';
import { liftRefusals } from './safe-plan.ts';

/** Converges on the resources of a node, once its kubelet has accepted what it is to be started with. */
export const convergeNode = async (session: Session, node: ObservedNode, resources: Resource[]): Promise<Outputs> =>
  applyToNode(session, node, await session.compare(resources));

export async function applyToNode(session: Session, node: ObservedNode, plan: Plan): Promise<Outputs> {
  enforce(liftRefusals(plan, node.spec.ignoredChecks), session.reporter);
  if (plan.view.changesOf(KUBELET_SERVICE).length > 0 && isRisky(node)) await validateKubelet(session, node);
  return session.apply(plan).catch((error: unknown) => {
    const hasAsked = !node.existing.identity && session.result.timings.certificate !== undefined;
    const left = `this run's certificate request for an hour, and may keep a Node: kubectl delete node ${node.name}`;
    if (hasAsked && (error as NodebootError).exitCode === 6)
      session.reporter.warn(`The cluster keeps ${left} --ignore-not-found`);
    throw error;
  });
}
