import type { Kind, Resource } from '../../engine/resource.ts';
import { awaitHeartbeat } from '../../kube/heartbeat.observe.ts';
import type { Node } from '../../kube/objects.ts';
import { adminClient } from '../../state/admin.ts';
import { nodeClient } from '../../state/identity.ts';
import { proveKubelet } from '../kubelet-process.observe.ts';

/** Proof that a kubelet which was started reports to the cluster. Its output is the Node as last seen. */
export interface Heartbeat extends Resource {
  name: string;
  before?: Node;
  /** A control plane asks its own API server. */
  asAdmin?: boolean;
}

export const kind: Kind<Heartbeat> = {
  scope: 'cluster',
  verify: ({ id, name, before, asAdmin }, step) =>
    proveKubelet(step, async ({ startedAt, isResumed, isSuccessor }) => {
      const api = await (asAdmin ? adminClient(step) : nodeClient(step));
      const kubelet = { nodeName: name, startedAt, isSuccessor, nodeBefore: isResumed ? undefined : before };
      step.outputs.set(id, await step.timed('kubelet', () => awaitHeartbeat(api, kubelet, step)));
    }),
};
