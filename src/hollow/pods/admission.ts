import type { Node } from '../../kube/objects.ts';
import { type Explanation, allContainers } from '../../kube/pod-objects.ts';
import { type Amounts, amountsOf, requestsOf, resizedResources, sum } from '../../kube/pod-resources.ts';
import { OS_LABEL } from '../config.ts';
import { matchesNode, sharesHostPort, tolerates } from './matching.ts';
import { type Worker, allocatedTo } from './worker.ts';

/** A node and the pods that hold resources on it. */
export interface Occupancy {
  node: Node;
  os: string;
  others: Worker[];
}

/** Why a kubelet would reject the pod, if it would. Reasons and messages are the kubelet's, since programs match them. */
export function rejectionOf(worker: Worker, occupancy: Occupancy): Explanation | undefined {
  const { node, os, others } = occupancy;
  const { spec, metadata } = worker.pod;
  if ((metadata.labels?.[OS_LABEL] ?? os) !== os) {
    const message = "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label";
    return { reason: 'PodOSSelectorNodeLabelDoesNotMatch', message };
  }
  if ((spec.os?.name ?? os) !== os) {
    return { reason: 'PodOSNotSupported', message: "Failed to admit pod as the OS field doesn't match node OS" };
  }
  const shortage = shortageOf(heldBy(worker), occupancy);
  if (shortage) return shortage;
  if (!matchesNode(spec, node)) return failed('NodeAffinity', "didn't match Pod's node affinity/selector");
  if (spec.nodeName && spec.nodeName !== node.metadata.name) {
    return failed('NodeName', "didn't match the requested node name");
  }
  const otherSpecs = others.map(({ pod }) => pod.spec);
  if (sharesHostPort(spec, otherSpecs))
    return failed('NodePorts', "didn't have free ports for the requested pod ports");
  if (!worker.isStatic && node.spec?.taints?.some((taint) => taint.effect === 'NoExecute' && !tolerates(spec, taint))) {
    return failed('TaintToleration', "had taints that the pod didn't tolerate");
  }
  return undefined;
}

export const wantsResize = (worker: Worker): boolean =>
  allContainers(worker.pod.spec).some(
    (container) => resizedResources(container.resources, allocatedTo(worker, container)).length > 0,
  );

/** Why the resources in the pod's spec cannot be granted: `Infeasible` on this node ever, or `Deferred` for now. */
export function resizeObstacle({ pod }: Worker, occupancy: Occupancy): Explanation | undefined {
  const wanted = requestsOf(pod.spec, ({ resources }) => resources);
  const allocatable = amountsOf(occupancy.node.status?.allocatable);
  for (const name of ['memory', 'cpu']) {
    const requested = wanted.get(name) ?? 0;
    const capacity = allocatable.get(name) ?? 0;
    if (requested <= capacity) continue;
    const message = `Node didn't have enough capacity: ${name}, requested: ${requested}, capacity: ${capacity}`;
    return { reason: 'Infeasible', message };
  }
  const shortage = shortageOf(wanted, occupancy);
  return shortage && { ...shortage, reason: 'Deferred' };
}

const heldBy = (worker: Worker): Amounts => requestsOf(worker.pod.spec, (container) => allocatedTo(worker, container));

function shortageOf(wanted: Amounts, { node, others }: Occupancy): Explanation | undefined {
  const allocatable = amountsOf(node.status?.allocatable);
  const taken = sum(others.map(heldBy));
  for (const name of new Set(['pods', 'cpu', 'memory', 'ephemeral-storage', ...wanted.keys()])) {
    // An extended resource that the node does not list may be one that the cluster manages.
    if (name.includes('/') && !allocatable.has(name)) continue;
    const [requested = 0, used = 0, capacity = 0] = [wanted, taken, allocatable].map((amounts) => amounts.get(name));
    if (requested === 0 || requested + used <= capacity) continue;
    return {
      reason: `OutOf${name}`,
      message: `Node didn't have enough resource: ${name}, requested: ${requested}, used: ${used}, capacity: ${capacity}`,
    };
  }
  return undefined;
}

const failed = (reason: string, how: string): Explanation => ({
  reason,
  message: `Predicate ${reason} failed: node(s) ${how}`,
});
