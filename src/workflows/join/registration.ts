import { awaitNode } from '../../cluster/heartbeat.ts';
import { NodebootError } from '../../support/errors.ts';
import { isUsable } from '../node/identity.ts';
import type { NodeRequest } from '../node/survey.ts';
import type { Run } from '../run.ts';

/** The phase kubelet-wait-bootstrap by itself. The certificate came with kubelet-start, so it waits for the Node. */
export async function awaitRegistration(run: Run, { past: { identity } }: NodeRequest): Promise<void> {
  if (!isUsable(identity))
    throw new NodebootError('USAGE', 'This node has no certificate', 'Run the phase kubelet-start first.');
  run.result.nodeName = identity.nodeName;
  const api = run.connect(identity.access);
  await awaitNode(api, identity.nodeName, run, () => true).finally(() => api.close());
}
