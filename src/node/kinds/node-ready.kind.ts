import type { AdminResource } from '../../cluster/admin-api.ts';
import type { Kind } from '../../engine/resource.ts';
import { awaitNode } from '../../kube/heartbeat.observe.ts';
import { type Node, isReady, readyCondition } from '../../kube/objects.ts';
import { adminClient } from '../../state/admin.ts';
import { nodeClient } from '../../state/identity.ts';
import { NodebootError } from '../../support/errors.ts';
import { TimedOut } from '../../support/waiting.ts';

/** Proof that the cluster has this Node, and unless `isRegistered` will do, that it is Ready. */
export interface NodeReady extends AdminResource {
  name: string;
  asNode?: { seen: Node | undefined };
  isRegistered?: boolean;
  /** The Node was Ready before this run. The run is undone unless the Node becomes Ready again. */
  wasReady?: boolean;
}

export const kind: Kind<NodeReady> = {
  scope: 'cluster',
  async verify({ name, asNode, kubeconfig, isRegistered = false, wasReady }, step) {
    let latest = asNode?.seen;
    if (isReady(latest)) return;
    const api = await (asNode ? nodeClient(step) : adminClient(step, kubeconfig));
    if (!isRegistered) step.reporter.step(`Waiting for ${name} to be Ready`);
    try {
      await step.timed('ready', () => awaitNode(api, name, step, (node) => isReady((latest = node)) || isRegistered));
    } catch (error) {
      if (!(error instanceof TimedOut) || isRegistered) throw error;
      const why = readyCondition(latest)?.message ?? 'it has no status';
      if (wasReady)
        throw new NodebootError(
          'KUBELET_SILENT',
          `${name} was not Ready after the change: ${why}`,
          'Fix that setting.',
        );
      throw new NodebootError(
        'NODE_NOT_READY',
        `${name} has joined, but was not Ready at the deadline: ${why}`,
        'A node is not Ready until a network plugin runs on it. Nothing was undone.',
      );
    }
  },
};
