// What a cluster's settings get with the local balancer.
import { hostOf, isAddress } from '../support/address.ts';
import { BALANCER_ENDPOINT, hasLocalBalancer } from '../support/balancer-address.ts';
import { type Arg, type Cluster, argOf, withPort } from './cluster.ts';

// An API server that is told to stop fails its readiness check at once, and serves on until every balancer has seen that.
const SHUTDOWN_DELAY: Arg = { name: 'shutdown-delay-duration', value: '2s' };

export const isBalancerArg = ({ name, value }: Arg): boolean =>
  name === SHUTDOWN_DELAY.name && value === SHUTDOWN_DELAY.value;

/**
 * The endpoint that the settings name is then for administrators outside the cluster, and stays in the certificates.
 * `apiServers` are HOST:PORT.
 */
export function withLocalBalancer(cluster: Cluster, apiServers: string[] = []): Cluster {
  const { controlPlaneEndpoint: outside = BALANCER_ENDPOINT, apiServer } = cluster;
  const hostIn = (endpoint: string): string => hostOf(`https://${withPort(endpoint, 1)}`);
  // Each API server has its own address in its certificate.
  const names = apiServers.map(hostIn).filter((name) => !isAddress(name));
  if (outside !== BALANCER_ENDPOINT) names.push(hostIn(outside));
  const certSANs = [...new Set([...(apiServer.certSANs ?? []), ...names])];
  const extraArgs = [
    ...(apiServer.extraArgs ?? []),
    ...(argOf(apiServer, SHUTDOWN_DELAY.name) ? [] : [SHUTDOWN_DELAY]),
  ];
  return {
    ...cluster,
    controlPlaneEndpoint: BALANCER_ENDPOINT,
    apiServer: { ...apiServer, extraArgs, ...(names.length > 0 && { certSANs }) },
  };
}

export const withoutLocalBalancer = (cluster: Cluster): Cluster =>
  hasLocalBalancer(cluster) ? { ...cluster, controlPlaneEndpoint: undefined } : cluster;
