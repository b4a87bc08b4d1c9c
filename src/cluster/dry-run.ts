import { type Fields, mergeFields } from '../support/data.ts';
import type { ApiObject } from '../support/object.ts';
import { type Api, ApiError, type CallOptions, find } from './api.ts';
import { nodePath } from './objects.ts';

export const API_SERVICE_PATH = '/api/v1/namespaces/default/services/kubernetes';

export interface RecordedCall {
  method: string;
  path: string;
  /** For a write, the object as it was and as it would be. */
  before?: Fields;
  after?: Fields;
}

export interface DryRunApi extends Api {
  /** Every call but those about which `DryRunCluster` has the answer. */
  readonly calls: RecordedCall[];
}

export interface DryRunCluster {
  nodeName: string;
  /** The first address of the service subnet. */
  serviceAddress: string;
  /** A cluster that exists. It is only read from, and writes are laid over what it holds. */
  real?: Api;
}

/** An API server in memory, holding what a new one would have made for itself, and the Node that its kubelet would. */
export function createDryRunApi({ nodeName, serviceAddress, real }: DryRunCluster): DryRunApi {
  const known = new Map<string, Fields | undefined>([
    [API_SERVICE_PATH, apiService(serviceAddress)],
    [nodePath(nodeName), node(nodeName)],
    ['/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:nodes', undefined],
  ]);
  const written = new Map<string, Fields | undefined>();
  const calls: RecordedCall[] = [];

  async function read(path: string, options: CallOptions): Promise<Fields | undefined> {
    if (written.has(path)) return written.get(path);
    if (options.isList) return real ? real.call('GET', path, options) : { items: [] };
    return (real && (await find<Fields>(real, path, options.signal))) ?? known.get(path);
  }

  async function call(method: string, path: string, options: CallOptions = {}): Promise<Fields> {
    const body = options.body as ApiObject;
    const target = method === 'POST' ? `${path}/${body.metadata.name}` : path;
    if (method === 'GET' && !known.has(path)) calls.push({ method, path });
    const before = await read(target, options);
    if (method === 'POST' && before) throw new ApiError(409, `${target} already exists`);
    if (method !== 'POST' && !before) throw new ApiError(404, `${target} is not found`);
    if (method === 'GET') return before!;

    const after = method === 'DELETE' ? undefined : mergeFields(method === 'PATCH' ? before! : {}, body);
    written.set(target, after);
    calls.push({ method, path: target, before, after });
    return after ?? before!;
  }

  const api: DryRunApi = {
    server: real?.server ?? 'dry-run',
    calls,
    call: call as Api['call'],
    watch(path) {
      throw new Error(`A dry run has nothing to wait for at ${path}`);
    },
    withToken: () => api,
    close: () => real?.close(),
  };
  return api;
}

const apiService = (clusterIP: string): ApiObject => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: 'kubernetes', namespace: 'default', labels: { component: 'apiserver', provider: 'kubernetes' } },
  spec: { clusterIP, ports: [{ name: 'https', port: 443, targetPort: 6443 }] },
});

const node = (name: string): ApiObject => ({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: { name, labels: { 'kubernetes.io/hostname': name }, annotations: {} },
});
