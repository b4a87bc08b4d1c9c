import type { DaemonSettings } from '../config/kinds.ts';
import type { Api } from '../kube/api.ts';
import { CONTROL_PLANE_ROLE } from '../kube/objects.ts';
import { announcementOf } from '../rollout/node-labels.ts';
import { listNodes } from '../rollout/nodes.observe.ts';

/**
 * The rules for approvals that any control plane has been given. One that approves only because its cluster is hardened
 * goes by these, or it would approve what the others deny.
 */
export async function rulesOfOthers(api: Api, signal: AbortSignal): Promise<DaemonSettings> {
  const controlPlanes = await listNodes(api, CONTROL_PLANE_ROLE, signal);
  return Object.assign({}, ...controlPlanes.map((node) => announcementOf(node)?.approvals)) as DaemonSettings;
}
