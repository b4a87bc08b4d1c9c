import type { Api } from '../kube/api.ts';
import { API_ENDPOINTS_PATH, type Endpoints, serversOf } from '../kube/objects.ts';
import { type Running, checkKubelet } from './skew.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { askCluster } from '../cluster/admin-api.ts';
import { type Run, clientOf } from '../engine/run.ts';
import type { Finding } from '../support/findings.ts';

/** A worker may not list pods, so it asks each API server that it can reach for its version. */
export async function checkApiServers(
  run: Run,
  access: Access,
  kubeletVersion: string,
  clusterVersion: string,
): Promise<Finding> {
  const get = async <T>(api: Api, path: string): Promise<T | undefined> =>
    (await askCluster(run, Promise.resolve(api), (_, signal) => api.call<T>('GET', path, { signal })))?.answer;
  const behindBalancer = serversOf(await get<Endpoints>(clientOf(run, access), API_ENDPOINTS_PATH));
  const asked = (behindBalancer.length > 1 ? behindBalancer : []).map(async (server): Promise<Running[]> => {
    const version = (await get<{ gitVersion?: string }>(clientOf(run, { ...access, server }), '/version'))?.gitVersion;
    return version ? [{ name: server, version }] : [];
  });
  return checkKubelet(kubeletVersion, [
    { name: 'the cluster', version: clusterVersion },
    ...(await Promise.all(asked)).flat(),
  ]);
}
