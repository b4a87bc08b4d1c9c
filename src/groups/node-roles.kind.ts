import type { Kind, Resource } from '../engine/resource.ts';
import { awaitNode } from '../kube/heartbeat.observe.ts';
import { roleLabel } from '../kubelet/roles.ts';
import { nodeClient } from '../state/identity.ts';
import { NodebootError } from '../support/errors.ts';
import { withDeadline } from '../support/waiting.ts';

/** Waits for the labels of the roles that a node has asked for. The node works without them, so their lack is a warning. */
export interface NodeRoles extends Resource {
  name: string;
  roles: string[];
}

const WAIT_MS = 5000;

export const kind: Kind<NodeRoles> = {
  scope: 'cluster',
  async verify({ name, roles }, step) {
    let missing = roles;
    const api = await nodeClient(step);
    await withDeadline(step.signal, WAIT_MS, (signal) =>
      awaitNode(api, name, { ...step, signal }, ({ metadata: { labels = {} } }) => {
        missing = roles.filter((role) => labels[roleLabel(role)] === undefined);
        return missing.length === 0;
      }),
    ).catch((error: unknown) => {
      if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
      const how = "A control plane's daemon gives a role that is in its daemon.nodeRoles.";
      step.reporter.warn(`The Node does not have the role ${missing.join(', ')} yet. ${how}`, 'SETTING_PENDING');
    });
  },
};
