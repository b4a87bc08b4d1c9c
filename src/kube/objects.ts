// The parts of Kubernetes objects that nodeboot reads.
import type { Taint } from '../kubelet/taints.ts';
import { joinHostPort } from '../support/address.ts';
import { type Fields, isFields } from '../support/data.ts';
import type { ApiObject } from '../support/object.ts';

export interface Metadata {
  name?: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  creationTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastHeartbeatTime?: string;
  lastTransitionTime?: string;
  observedGeneration?: number;
}

export type Quantities = Record<string, string>;

export interface Node {
  metadata: Metadata & { name: string };
  spec?: { taints?: Taint[]; unschedulable?: boolean; providerID?: string; podCIDRs?: string[] };
  status?: {
    capacity?: Quantities;
    allocatable?: Quantities;
    conditions?: Condition[];
    addresses?: { type: string; address: string }[];
    daemonEndpoints?: { kubeletEndpoint?: { Port?: number } };
    nodeInfo?: {
      machineID?: string;
      systemUUID?: string;
      bootID?: string;
      kubeletVersion?: string;
      containerRuntimeVersion?: string;
    };
  };
}

export interface Lease {
  metadata?: Metadata;
  spec?: { renewTime?: string; holderIdentity?: string; leaseDurationSeconds?: number };
}

export interface ConfigMap {
  metadata?: Metadata;
  data?: Record<string, string>;
}

export interface CertificateSigningRequest {
  metadata?: Metadata;
  spec?: {
    request?: string;
    signerName?: string;
    username?: string;
    groups?: string[];
    usages?: string[];
    expirationSeconds?: number;
  };
  status?: { certificate?: string; conditions?: Condition[] };
}

export interface Endpoints {
  subsets?: { addresses?: { ip: string }[]; ports?: { port: number }[] }[];
}

export const SERVING_SIGNER = 'kubernetes.io/kubelet-serving';
export const CLIENT_SIGNER = 'kubernetes.io/kube-apiserver-client-kubelet';
/** The reason of a denial that ends when another machine no longer has the name. */
export const NAME_IN_USE = 'NodebootNameInUse';
export const CSRS_PATH = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
export const SERVING_CSRS_PATH = `${CSRS_PATH}?fieldSelector=${encodeURIComponent(`spec.signerName=${SERVING_SIGNER}`)}`;

export const API_SERVICE_PATH = '/api/v1/namespaces/default/services/kubernetes';

/** Each API server that is up keeps its address here. A node may read it, and no EndpointSlice. */
export const API_ENDPOINTS_PATH = '/api/v1/namespaces/default/endpoints/kubernetes';

export const serversOf = (endpoints: Endpoints | undefined): string[] =>
  (endpoints?.subsets ?? []).flatMap(({ addresses = [], ports = [] }) =>
    addresses.map(({ ip }) => `https://${joinHostPort(ip, ports[0]?.port ?? 443)}`),
  );

export function collectionPath({ apiVersion, kind, metadata: { namespace } }: ApiObject): string {
  const group = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${group}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase()}s`;
}

export const objectPath = (object: ApiObject): string => `${collectionPath(object)}/${object.metadata.name}`;

/** The key of both the label that marks a hollow node and the taint that keeps workloads off it. */
export const HOLLOW = 'nodeboot/hollow';

export const CONTROL_PLANE_ROLE = 'node-role.kubernetes.io/control-plane';

export const isControlPlane = (node: Node | undefined): boolean =>
  node?.metadata?.labels?.[CONTROL_PLANE_ROLE] !== undefined;

export const NODES_PATH = '/api/v1/nodes';

export const nodePath = (name: string): string => `${NODES_PATH}/${name}`;

export const leasePath = (name: string, namespace = 'kube-node-lease'): string =>
  `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases/${name}`;

/** A Lease that `holder` renews now, for `seconds`. Its times have six decimals. */
export const renewedLease = (metadata: Fields, holder: string, seconds: number): Fields => ({
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata,
  spec: {
    holderIdentity: holder,
    leaseDurationSeconds: seconds,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  },
});

export const configMapPath = (namespace: string, name: string): string =>
  `/api/v1/namespaces/${namespace}/configmaps/${name}`;

/** The path that watches one object of a collection, beginning with its present state. */
export const watchPath = (collection: string, name: string): string =>
  `${collection}?watch=true&timeoutSeconds=30&fieldSelector=metadata.name%3D${name}`;

export const withLabels = (collection: string, selector: string): string =>
  `${collection}?labelSelector=${encodeURIComponent(selector)}`;

export const findCondition = (status: { conditions?: Condition[] } | undefined, type: string): Condition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

export const readyCondition = (node: Node | undefined): Condition | undefined => findCondition(node?.status, 'Ready');

export const isReady = (node: Node | undefined): boolean => readyCondition(node)?.status === 'True';

/** Whether `live` has all that `wanted` says. The server adds defaults, and drops empty values. */
export function covers(live: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted)) {
    const items: unknown[] = Array.isArray(live) ? live : [];
    return items.length === wanted.length && wanted.every((item, index) => covers(items[index], item));
  }
  if (isFields(wanted)) {
    const fields: Fields = isFields(live) ? live : {};
    return Object.entries(wanted).every(([key, value]) => value === undefined || covers(fields[key], value));
  }
  return live === wanted || (live === undefined && !wanted);
}
