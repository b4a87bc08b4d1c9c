import type { Session } from '../engine/session.ts';
import type { Connecting } from '../observe/cluster-connection.ts';
import { observeJoin } from '../observe/control-plane.ts';
import { roleResources } from '../render/cluster.ts';
import { joinResources } from '../render/control-plane.ts';
import type { NodeRequest } from '../render/inputs.ts';
import { nodeWaits } from '../render/membership.ts';
import { convergeNode } from './converge-node.ts';

export async function joinControlPlane(session: Session, request: NodeRequest, connecting: Connecting): Promise<void> {
  const spec = await observeJoin(session, request, connecting);
  await convergeNode(session, spec.host, joinResources(spec, await connecting));
  await session.converge(roleResources(spec));
  await session.converge(nodeWaits(spec.host));
}
