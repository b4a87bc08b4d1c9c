import type { KeyAlgorithm } from '../pki/keys.ts';
import { joinHostPort, nthAddress } from '../support/address.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import type { Fields } from '../support/data.ts';
import { PKI_FOLDER } from '../support/paths.ts';
import { resolveVersion } from './version-label.ts';

export interface Arg {
  name: string;
  value: string;
}

export interface HostMount {
  name: string;
  hostPath: string;
  mountPath: string;
  readOnly?: boolean;
  pathType?: string;
}

export interface Extras {
  extraArgs?: Arg[];
  extraEnvs?: Fields[];
  extraVolumes?: HostMount[];
}

export interface ImageChoice {
  imageRepository?: string;
  imageTag?: string;
}

export interface LocalEtcd extends Extras, ImageChoice {
  dataDir: string;
  serverCertSANs?: string[];
  peerCertSANs?: string[];
}

export interface ExternalEtcd {
  endpoints: string[];
  httpEndpoints?: string[];
  caFile?: string;
  certFile?: string;
  keyFile?: string;
}

/** kubeadm's ClusterConfiguration, in the shape of v1beta4 and with every default filled in. */
export interface Cluster {
  clusterName: string;
  /** With a leading `v`. */
  kubernetesVersion: string;
  controlPlaneEndpoint?: string;
  certificatesDir: string;
  imageRepository: string;
  networking: { serviceSubnet: string; podSubnet?: string; dnsDomain: string };
  etcd: { local?: LocalEtcd; external?: ExternalEtcd };
  apiServer: Extras & { certSANs?: string[] };
  controllerManager: Extras;
  scheduler: Extras;
  dns: ImageChoice & { disabled?: boolean };
  proxy: { disabled?: boolean };
  featureGates?: Record<string, boolean>;
  /** Where none is named, none is stored: kubeadm then makes RSA keys, and nodeboot the quickest that will do. */
  encryptionAlgorithm?: KeyAlgorithm;
  certificateValidityPeriod: string;
  caCertificateValidityPeriod: string;
}

/** A ClusterConfiguration as a user wrote it. */
export type ClusterInput = Partial<Omit<Cluster, 'networking' | 'etcd'>> & {
  /** It concerns one run, and is no setting of the cluster. */
  apiServer?: { timeoutForControlPlane?: string };
  networking?: Partial<Cluster['networking']>;
  etcd?: { local?: Partial<LocalEtcd>; external?: ExternalEtcd };
};

/** One control-plane node of a cluster. */
export interface ControlPlane {
  cluster: Cluster;
  nodeName: string;
  /** The address and port that its API server advertises. */
  address: string;
  port: number;
  /** How long the kubelet gives a component to start. */
  startupSeconds?: number;
  /** With the local balancer: the URLs at which the cluster may be reached before this node's balancer runs. */
  reachedAt?: string[];
}

export const DEFAULT_REPOSITORY = 'registry.k8s.io';
export const DEFAULT_API_PORT = 6443;
export const DEFAULT_ALGORITHM = 'RSA-2048';

export function withDefaults(input: ClusterInput, fallbackVersion: string): Cluster {
  const { networking = {}, etcd = {} } = input;
  const { timeoutForControlPlane, ...apiServer } = input.apiServer ?? {};
  const kubernetesVersion = resolveVersion(input.kubernetesVersion, fallbackVersion).replace(/^v?/, 'v');
  // Before 1.31 a cluster cannot store the field, so whether it was named is not known.
  const unnamed = minorOf({ kubernetesVersion }) >= 31 ? undefined : DEFAULT_ALGORITHM;
  return {
    clusterName: input.clusterName || 'kubernetes',
    kubernetesVersion,
    controlPlaneEndpoint: input.controlPlaneEndpoint || undefined,
    certificatesDir: input.certificatesDir || PKI_FOLDER,
    imageRepository: input.imageRepository || DEFAULT_REPOSITORY,
    networking: {
      serviceSubnet: networking.serviceSubnet || '10.96.0.0/12',
      podSubnet: networking.podSubnet || undefined,
      dnsDomain: networking.dnsDomain || 'cluster.local',
    },
    etcd: etcd.external
      ? { external: etcd.external }
      : { local: { ...etcd.local, dataDir: etcd.local?.dataDir || '/var/lib/etcd' } },
    apiServer,
    controllerManager: input.controllerManager ?? {},
    scheduler: input.scheduler ?? {},
    dns: input.dns ?? {},
    proxy: input.proxy ?? {},
    featureGates: input.featureGates,
    encryptionAlgorithm: input.featureGates?.PublicKeysECDSA ? 'ECDSA-P256' : (input.encryptionAlgorithm ?? unnamed),
    certificateValidityPeriod: input.certificateValidityPeriod ?? '8760h0m0s',
    caCertificateValidityPeriod: input.caCertificateValidityPeriod ?? '87600h0m0s',
  };
}

export const minorOf = ({ kubernetesVersion }: Pick<Cluster, 'kubernetesVersion'>): number =>
  Number(kubernetesVersion.split('.')[1]);

/** This node's own API server. */
export const localServer = ({ address, port }: ControlPlane): string => `https://${joinHostPort(address, port)}`;

/** The API server as the rest of the cluster knows it. */
export function sharedServer(node: ControlPlane): string {
  const endpoint = node.cluster.controlPlaneEndpoint;
  return endpoint ? `https://${withPort(endpoint, node.port)}` : localServer(node);
}

/** An endpoint with its own port, or else with this one. */
export const withPort = (endpoint: string, port: number | string): string =>
  /^(\[.*\]|[^:]*):\d+$/.test(endpoint) ? endpoint : joinHostPort(endpoint.replace(/^\[|\]$/g, ''), port);

/** A kubelet must not be newer than its API server, which only its own one guarantees during an upgrade. The local balancer prefers that one. */
export function kubeletServer(node: ControlPlane): string {
  const isLocal = node.cluster.featureGates?.ControlPlaneKubeletLocalMode ?? minorOf(node.cluster) >= 33;
  return isLocal && !hasLocalBalancer(node.cluster) ? localServer(node) : sharedServer(node);
}

export const subnetsOf = (list: string | undefined): string[] => (list ? list.split(',') : []);

export const apiServiceAddress = (cluster: Cluster): string => serviceAddress(cluster, 1);

export const dnsServiceAddress = (cluster: Cluster): string => serviceAddress(cluster, 10);

// checkControlPlane() has refused a subnet that is too small.
const serviceAddress = ({ networking }: Cluster, index: number): string =>
  nthAddress(subnetsOf(networking.serviceSubnet)[0] ?? '', index) ?? '';

export const argOf = ({ extraArgs = [] }: Extras, name: string): string | undefined =>
  extraArgs.findLast((arg) => arg.name === name)?.value;
