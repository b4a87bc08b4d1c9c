import { roleResources } from '../control-plane/cluster.render.ts';
import { joinResources } from '../control-plane/control-plane.render.ts';
import type { Session } from '../engine/session.ts';
import { settleNetwork } from '../network/node-network.apply.ts';
import type { Connecting } from '../node/cluster-connection.observe.ts';
import { convergeNode } from '../node/converge.ts';
import type { NodeRequest } from '../node/inputs.ts';
import { nodeWaits } from '../node/membership.render.ts';
import { observeJoin } from './control-plane.observe.ts';

export async function joinControlPlane(session: Session, request: NodeRequest, connecting: Connecting): Promise<void> {
  const spec = await observeJoin(session, request, connecting);
  await convergeNode(session, spec.host, joinResources(spec, await connecting));
  await settleNetwork(session, spec.host, !(await connecting).bootstrap);
  await session.converge(roleResources(spec));
  await session.converge(nodeWaits(spec.host));
}
