import { type AdminResource, askFor } from '../../cluster/admin-api.ts';
import type { Change, Kind } from '../../engine/resource.ts';
import { find, hasStatus } from '../../kube/api.ts';
import { CONTROL_PLANE_ROLE, type Node, nodePath } from '../../kube/objects.ts';
import { splitList } from '../../kubelet/flag.ts';
import { ROLES_ANNOTATION } from '../../kubelet/roles.ts';
import { type Taint, formatTaint, taintCommand, taintId } from '../../kubelet/taints.ts';
import { adminClient } from '../../state/admin.ts';
import { nodeClient } from '../../state/identity.ts';
import { type Fields, compareText } from '../../support/data.ts';
import { RetryableError } from '../../support/errors.ts';
import { KUBELET_KUBECONFIG } from '../../support/paths.ts';
import { retry } from '../../support/waiting.ts';

/** What nodeboot sets on a Node. A kubelet sets labels only when it creates its Node, so they are patched on. */
export interface NodeResource extends AdminResource {
  name: string;
  /**
   * The node changes it itself, and has `seen` it. `pendingTaints` are those that it has never had, and that only an
   * administrator can add.
   */
  asNode?: { seen: Node | undefined; pendingTaints: string[] };
  labels: Record<string, string>;
  /** Those that it asks a control plane for. */
  roles: string[];
  /** The runtime's, for an annotation. */
  socket?: string;
  /** Of a control plane. A taint that an `earlier` run gave it, and that has been taken off since, stays off. */
  role?: { taints: Taint[]; earlier: Taint[] | undefined };
}

export const ROLE_LABELS = { [CONTROL_PLANE_ROLE]: '', 'node.kubernetes.io/exclude-from-external-load-balancers': '' };

/** The keys of the labels that nodeboot set, so that it can take away its own and leave everyone else's. */
export const OWN_LABELS_ANNOTATION = 'nodeboot/labels';
const SOCKET_ANNOTATION = 'kubeadm.alpha.kubernetes.io/cri-socket';

export const kind: Kind<NodeResource> = {
  scope: 'cluster',
  async compare(resource, view) {
    const { name, asNode, role, kubeconfig } = resource;
    const node = asNode ? asNode.seen : (await askFor<Node>(view, nodePath(name), kubeconfig))?.answer;
    const target = `node/${name}`;
    const pendingTaints = asNode?.pendingTaints ?? [];
    const manual = `A node may not change its own taints. Run: ${taintCommand(name, pendingTaints)}`;
    return [
      ...((node ? patchFor(node, resource) : role) ? [{ action: 'patch', target }] : []),
      ...(node && pendingTaints.length > 0 ? [{ action: 'taint', target, manual }] : []),
    ];
  },
  async apply(resource, changes, step) {
    const { name, asNode, kubeconfig } = resource;
    const { signal } = step;
    const api = await (asNode ? nodeClient(step) : adminClient(step, kubeconfig));
    const hint = `Look at the kubelet's log. It must be able to reach the server that ${KUBELET_KUBECONFIG} names.`;
    const attempt = async (): Promise<Change[]> => {
      const node = asNode?.seen ?? (await find<Node>(api, nodePath(name), signal));
      if (!node) throw new RetryableError('KUBELET_SILENT', `The kubelet has not registered ${name}`, hint);
      const body = patchFor(node, resource);
      if (!body) return [];
      return api.call('PATCH', nodePath(name), { body, signal }).then(
        () => changes,
        (error: Error) => (hasStatus(error, 409) ? attempt() : Promise.reject(error)),
      );
    };
    return step.timed('patch', () => retry(step, attempt, 50));
  },
};

/** A resource with a `role` patches only the role's labels and taints, since those are a phase of their own. */
function patchFor(node: Node, { labels: own, roles, socket, role }: NodeResource): Fields | undefined {
  const { labels: present = {}, annotations: noted = {}, resourceVersion } = node.metadata ?? {};
  const isMarked = present[CONTROL_PLANE_ROLE] !== undefined;
  const dropped = splitList(noted[OWN_LABELS_ANNOTATION] ?? '').map((key) => [key, null] as const);
  const labels = differing(role ? (isMarked ? {} : ROLE_LABELS) : { ...Object.fromEntries(dropped), ...own }, present);
  const keys = {
    [OWN_LABELS_ANNOTATION]: Object.keys(own).sort(compareText).join(',') || null,
    [ROLES_ANNOTATION]: roles.join(',') || null,
  };
  const annotations = differing(role ? {} : { ...keys, ...(socket && { [SOCKET_ANNOTATION]: socket }) }, noted);
  const taints = role && changedTaints(node, role.taints, isMarked ? role.earlier : undefined);
  if (!taints && Object.keys({ ...labels, ...annotations }).length === 0) return undefined;
  // The list of taints is replaced whole, so a patch with taints names the version that was read.
  return { metadata: { labels, annotations, ...(taints && { resourceVersion }) }, ...(taints && { spec: { taints } }) };
}

const differing = (wanted: Record<string, string | null>, present: Record<string, string>): Fields =>
  Object.fromEntries(Object.entries(wanted).filter(([key, value]) => (present[key] ?? null) !== value));

function changedTaints(node: Node, wanted: Taint[], earlier: Taint[] = []): Taint[] | undefined {
  const present = node.spec?.taints ?? [];
  const isIn = (taints: Taint[], taint: Taint): boolean => taints.map(formatTaint).includes(formatTaint(taint));
  const added = wanted.filter((taint) => !isIn(earlier, taint) && !isIn(present, taint));
  const kept = present.filter(
    (taint) => !added.map(taintId).includes(taintId(taint)) && (!isIn(earlier, taint) || isIn(wanted, taint)),
  );
  return added.length > 0 || kept.length < present.length ? [...added, ...kept] : undefined;
}
