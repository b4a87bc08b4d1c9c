import { showsJoinCommand } from '../config/mode.ts';
import { SUBNET_CHECK, UPLOADED_CERTS } from '../control-plane/cluster.render.ts';
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import type { Outputs } from '../engine/session.ts';
import { localServer, sharedServer } from '../manifests/cluster.ts';
import { pinsOf } from '../pki/inspect.ts';
import { joinCommandOf } from '../state/admin.ts';

/** What other hosts need in order to join. There is no token once the one that init made has expired. */
export interface JoinInstructions {
  joinCommand?: string;
  token?: string;
  caCertHash?: string;
  certificateKey?: string;
  controlPlaneJoinCommand?: string;
  /** With the local balancer, which only nodes have: the URL for a client outside the cluster. */
  outsideServer?: string;
}

/** `others` are the API servers that the cluster lists. */
export function joinInstructions(
  { host, node }: ControlPlaneSpec,
  ca: string,
  outputs: Outputs,
  others: string[],
): JoinInstructions {
  if (!outputs.has(SUBNET_CHECK)) return {};
  const ids = [...outputs.keys()].filter((id) => id.startsWith('token/')).sort();
  const token = ids.map((id) => outputs.get(id) as string | undefined).find(Boolean);
  const certificateKey = outputs.get(UPLOADED_CERTS) as string | undefined;
  const servers = node.reachedAt ? [localServer(node), ...others, ...node.reachedAt] : [sharedServer(node)];
  const command = (key?: string): string | undefined =>
    token && showsJoinCommand(host.mode) ? joinCommandOf({ servers, ca }, token, key) : undefined;
  const controlPlaneJoinCommand = certificateKey && node.cluster.controlPlaneEndpoint && command(certificateKey);
  const instructions = {
    token,
    caCertHash: pinsOf(ca)[0],
    certificateKey,
    joinCommand: command(),
    controlPlaneJoinCommand,
  };
  return { ...instructions, ...(node.reachedAt && { outsideServer: localServer(node) }) };
}
