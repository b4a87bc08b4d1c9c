// A cluster has the local balancer if its controlPlaneEndpoint is this address. So certificates, kubeconfigs, backups and
// revisions have it as they have any endpoint, and an upgrade by kubeadm keeps it.
import { dig } from './data.ts';

export const BALANCER_HOST = '127.0.0.1';
export const BALANCER_PORT = 7643;
export const BALANCER_ENDPOINT = `${BALANCER_HOST}:${BALANCER_PORT}`;
export const BALANCER_SERVER = `https://${BALANCER_ENDPOINT}`;

/** For a ClusterConfiguration, or any part of one. */
export const hasLocalBalancer = (cluster: object | undefined): boolean =>
  dig(cluster, 'controlPlaneEndpoint') === BALANCER_ENDPOINT;
