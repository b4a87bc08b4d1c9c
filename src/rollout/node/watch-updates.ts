// The daemon's one watch. It stays in memory, and so imports as little as it can.
import type { Files } from '../../host/files.ts';
import type { Connect } from '../../kube/api.ts';
import { follow } from '../../kube/follow.ts';
import { NODES_PATH, type Node, withLabels } from '../../kube/objects.ts';
import { withOtherCredentials } from '../../kube/other-credentials.ts';
import { adminAccess } from '../../state/admin.ts';
import { readIdentity } from '../../state/identity.ts';
import { UPDATE_LABEL, formatUpdate, isBack, pendingUpdate } from '../node-labels.ts';
import { followByName } from '../nodes.observe.ts';

export interface UpdateWatch {
  nodeName: string;
  /** A control plane's own API server. */
  server?: string;
}

export interface UpdateListener {
  /** A rollout has asked this node for a step. */
  update(): void;
  /** On a control plane: the nodes that could catch up now, whenever those have changed. */
  back(names: string[]): void;
}

/**
 * Follows the Nodes that have a rollout's label, until the signal aborts: a worker its own, and a control plane all.
 * Between rollouts there are none, so the server has nothing to send.
 */
export async function watchUpdates(
  { nodeName, server }: UpdateWatch,
  { files, connect }: { files: Files; connect: Connect },
  listener: UpdateListener,
  signal: AbortSignal,
): Promise<void> {
  // A control plane without an administrator's credentials still makes its own updates.
  const admin = server ? await adminAccess(files).catch(() => undefined) : undefined;
  const access = admin ? { ...admin, server: server!, direct: true } : (await readIdentity(files, undefined))?.access;
  if (!access) return;

  let label = '';
  const back = new Set<string>();
  const see = (name: string, node: Node | undefined): void => {
    if (name === nodeName) {
      const before = label;
      const pending = pendingUpdate(node);
      label = pending ? formatUpdate(pending) : '';
      if (label && label !== before) listener.update();
    }
    const wasBack = back.delete(name);
    if (admin && node && isBack(node)) back.add(name);
    if (back.has(name) !== wasBack) listener.back([...back]);
  };
  const follower = followByName(() => [nodeName, ...back], see);

  const own = admin ? '' : `&fieldSelector=metadata.name%3D${nodeName}`;
  const api = withOtherCredentials(connect)(access);
  await follow(api, { path: withLabels(NODES_PATH, UPDATE_LABEL) + own }, follower, signal);
  api.close();
}
