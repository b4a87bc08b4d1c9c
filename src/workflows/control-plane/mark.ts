import { type Api, find, hasStatus } from '../../cluster/api.ts';
import { type Node, nodePath } from '../../cluster/objects.ts';
import { type Taint, formatTaint, taintId } from '../../kubelet/taints.ts';
import { NotYet } from '../../support/errors.ts';
import { retry } from '../../support/waiting.ts';
import { patchChange, patchFor } from '../node/node-object.ts';
import type { RenderedNode } from '../node/render.ts';
import type { NodeRequest } from '../node/survey.ts';
import { type Run, recordChanges } from '../run.ts';

const ROLE = 'node-role.kubernetes.io/control-plane';
const ROLE_LABELS = { [ROLE]: '', 'node.kubernetes.io/exclude-from-external-load-balancers': '' };

export const taintsOf = ({ spec }: NodeRequest): Taint[] => spec.taints ?? [{ key: ROLE, effect: 'NoSchedule' }];

export interface Marking {
  nodeName: string;
  /** To keep the Node's own labels and annotations in line too. */
  rendered?: RenderedNode;
  /** Whether it gets the role's labels and the taints. */
  marks: boolean;
  /** The taints that an earlier run gave it. One that has been taken off since stays off. */
  earlier: Taint[] | undefined;
}

export async function markNode(run: Run, api: Api, request: NodeRequest, marking: Marking): Promise<void> {
  const { nodeName, rendered, marks } = marking;
  const hint =
    "Look at the kubelet's log. It must be able to reach the server that /etc/kubernetes/kubelet.conf names.";
  const attempt = async (): Promise<void> => {
    const node = await find<Node>(api, nodePath(nodeName), run.signal);
    if (!node) throw new NotYet('KUBELET_SILENT', `The kubelet has not registered ${nodeName}`, hint);
    const isMarked = node.metadata?.labels?.[ROLE] !== undefined;
    const own = rendered && patchFor(node, request.spec.labels, rendered)?.metadata;
    const taints = marks ? changedTaints(node, taintsOf(request), isMarked ? marking.earlier : undefined) : undefined;
    if (!own && !taints && (isMarked || !marks)) return;
    const labels = { ...own?.labels, ...(marks && !isMarked && ROLE_LABELS) };
    // The list of taints is replaced whole, so the patch holds only for the version that was read.
    const metadata = { ...own, labels, resourceVersion: taints && node.metadata?.resourceVersion };
    await api.call('PATCH', nodePath(nodeName), { body: { metadata, spec: taints && { taints } }, signal: run.signal });
    recordChanges(run, [patchChange(nodeName)]);
  };
  const attemptAfresh = (): Promise<void> =>
    attempt().catch((error: unknown) => (hasStatus(error, 409) ? attemptAfresh() : Promise.reject(error as Error)));
  await retry(run, attemptAfresh, 50);
}

function changedTaints(node: Node, wanted: Taint[], earlier: Taint[] = []): Taint[] | undefined {
  const present = node.spec?.taints ?? [];
  const isIn = (taints: Taint[], taint: Taint): boolean => taints.map(formatTaint).includes(formatTaint(taint));
  const added = wanted.filter((taint) => !isIn(earlier, taint) && !isIn(present, taint));
  const kept = present.filter(
    (taint) => !added.map(taintId).includes(taintId(taint)) && (!isIn(earlier, taint) || isIn(wanted, taint)),
  );
  return added.length > 0 || kept.length < present.length ? [...added, ...kept] : undefined;
}
