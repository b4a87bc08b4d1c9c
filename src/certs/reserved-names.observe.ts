// The names and addresses that clients take for an API server's, and which node may have one.
import type { X509Certificate } from 'node:crypto';
import { type Api, find, list } from '../kube/api.ts';
import {
  API_ENDPOINTS_PATH,
  CONTROL_PLANE_ROLE,
  type Endpoints,
  NODES_PATH,
  type Node,
  isReady,
  serversOf,
  withLabels,
  API_SERVICE_PATH,
} from '../kube/objects.ts';
import { hostOf, isAddress, sameAddress } from '../support/address.ts';

export interface ControlPlanes {
  /** The addresses of the API servers that are up. */
  servers: string[];
  /** The Nodes that have the role's label, which no node can give itself. */
  nodes: { name: string; addresses: string[]; isReady: boolean }[];
  /** The cluster's own address for its API servers. */
  serviceAddress?: string;
}

export async function readControlPlanes(api: Api, signal: AbortSignal): Promise<ControlPlanes> {
  const servers = serversOf(await find<Endpoints>(api, API_ENDPOINTS_PATH, signal)).map(hostOf);
  const nodes = await list<Node>(api, withLabels(NODES_PATH, CONTROL_PLANE_ROLE), signal);
  const service = await find<{ spec?: { clusterIP?: string } }>(api, API_SERVICE_PATH, signal);
  return {
    servers,
    nodes: nodes.map((node) => ({
      name: node.metadata.name,
      addresses: node.status?.addresses?.map(({ address }) => address) ?? [],
      isReady: isReady(node),
    })),
    serviceAddress: service?.spec?.clusterIP,
  };
}

export interface Claims {
  planes: ControlPlanes;
  /** This control plane's API server's certificate. */
  served: X509Certificate;
  /** The request has waited. It must not pass merely because the API server that it names has gone down. */
  hasWaited: boolean;
}

/**
 * Whether a node may have a name or address. A control plane that joins asks for its own before its Node has the label,
 * and until then looks like a worker that asks for an API server's. Such a claim is `unproven`.
 */
export function judgeClaim(
  name: string,
  nodeName: string,
  { planes, served, hasWaited }: Claims,
): 'allowed' | 'unproven' | 'foreign' {
  const isName = (other = ''): boolean => other === name || sameAddress(other, name);
  const isServer = planes.servers.some(isName);
  const isControlPlane = planes.nodes.some((node) => node.name === nodeName);
  if (isControlPlane && (isServer || name === nodeName)) return 'allowed';

  const holders = planes.nodes.filter((node) => node.name !== nodeName && node.addresses.some(isName));
  const isServed = isAddress(name) ? served.checkIP(name) : served.checkHost(name);
  if (!isServer && !isServed && holders.length === 0) return hasWaited && !isControlPlane ? 'unproven' : 'allowed';
  // A dead control plane's address may have passed to one that joins.
  const isTaken = isName(planes.serviceAddress) || holders.some((node) => node.isReady);
  return isTaken || !(isAddress(name) || name === nodeName) ? 'foreign' : 'unproven';
}
