// A kubelet may not give itself a role's label. So a node asks in an annotation, and a control plane sets the label.
import { EventEmitter, once } from 'node:events';
import type { Run } from '../engine/run.ts';
import { type Api, allowStatus } from '../kube/api.ts';
import { follow } from '../kube/follow.ts';
import { NODES_PATH, type Node, nodePath } from '../kube/objects.ts';
import { GRANTED_ROLES_ANNOTATION, ROLES_ANNOTATION, roleLabel, rolesIn } from '../kubelet/roles.ts';
import type { Fields } from '../support/data.ts';
import { untilAborted, withAbort } from '../support/waiting.ts';

/** Gives the Nodes the allowed roles that they ask for. It ends only with a failure, or with the run. */
export function grantRoles(run: Run, api: Api, allowed: string[]): Promise<void> {
  const due = new Map<string, Fields>();
  const events = new EventEmitter();
  const update = (node: Node): void => {
    const patch = rolesPatch(node, allowed);
    if (patch) due.set(node.metadata.name, patch);
    else due.delete(node.metadata.name);
    events.emit('news');
  };
  const follower = { replace: (nodes: Node[]) => nodes.forEach(update), update, remove() {} };
  const keep = (node: Node): boolean => rolesPatch(node, allowed) !== undefined;
  return withAbort(run.signal, async (signal) => {
    const work = async (): Promise<never> => {
      for (; ; await untilAborted(once(events, 'news'), signal))
        for (const [name, body] of due) {
          due.delete(name);
          // After a conflict, the watch brings the newer Node.
          if (await api.call<Node>('PATCH', nodePath(name), { body, signal }).catch(allowStatus(404, 409)))
            run.reporter.step(`Set the roles of ${name}`);
        }
    };
    await Promise.race([follow(api, { path: NODES_PATH, keep }, follower, signal), work()]);
  });
}

/**
 * A node can write both annotations, so no label outside `allowed` is ever touched. Nor is a label that an administrator
 * has set: only one that was granted is taken off again.
 */
export function rolesPatch({ metadata }: Node, allowed: string[]): Fields | undefined {
  const { labels = {}, annotations, resourceVersion } = metadata;
  const asked = rolesIn(annotations, ROLES_ANNOTATION);
  const granted = rolesIn(annotations, GRANTED_ROLES_ANNOTATION);
  const added = allowed.filter((role) => asked.includes(role) && labels[roleLabel(role)] === undefined);
  const dropped = allowed.filter((role) => !asked.includes(role) && granted.includes(role));
  if (added.length + dropped.length === 0) return undefined;
  const now = [...new Set([...granted, ...added])].filter((role) => !dropped.includes(role));
  return {
    metadata: {
      resourceVersion,
      labels: Object.fromEntries(
        [...added, ...dropped].map((role) => [roleLabel(role), added.includes(role) ? '' : null]),
      ),
      annotations: { [GRANTED_ROLES_ANNOTATION]: now.sort().join(',') || null },
    },
  };
}
