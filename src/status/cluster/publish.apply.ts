import { type Api, find } from '../../kube/api.ts';
import { type Node, covers, findCondition, nodePath } from '../../kube/objects.ts';
import { STRATEGIC_MERGE } from '../../kube/pod-objects.ts';
import { formatTime } from '../../support/duration.ts';
import { HEALTH_CONDITION, type NodeStatus, STATUS_ANNOTATION, conditionOf, statusOf } from './node-status.ts';

/** Writes a status to a node's own Node, unless that has it. `stopped` changes only the state of the one that is there. */
export async function publishStatus(
  api: Api,
  name: string,
  given: NodeStatus | 'stopped',
  signal: AbortSignal,
): Promise<void> {
  const node = await find<Node>(api, nodePath(name), signal);
  const known = statusOf(node);
  const status = given === 'stopped' ? known && { ...known, state: given } : given;
  if (!node || !status) return;
  const text = JSON.stringify(status);
  const condition = conditionOf(status);
  const before = findCondition(node.status, HEALTH_CONDITION);
  if (node.metadata.annotations?.[STATUS_ANNOTATION] === text && covers(before, condition)) return;

  const now = formatTime(Date.now());
  const lastTransitionTime = before?.status === condition.status ? before.lastTransitionTime : now;
  const body = {
    metadata: { annotations: { [STATUS_ANNOTATION]: text } },
    status: { conditions: [{ ...condition, lastHeartbeatTime: now, lastTransitionTime }] },
  };
  await api.call('PATCH', `${nodePath(name)}/status`, { body, contentType: STRATEGIC_MERGE, signal });
}
