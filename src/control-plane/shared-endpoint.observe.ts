import { askCluster } from '../cluster/admin-api.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { hasStatus } from '../kube/api.ts';
import type { Access } from '../pki/kubeconfig.ts';

/** A balancer with nothing behind it closes the connection, or answers with a 5xx. */
export async function isApiServer(run: Run, access: Access): Promise<boolean> {
  const asked = await askCluster(run, Promise.resolve(clientOf(run, access)), (api, signal) =>
    api.call<{ gitVersion?: string }>('GET', '/version', { signal }).then(
      ({ gitVersion }) => gitVersion !== undefined,
      (error: Error) => hasStatus(error, 401, 403) || Promise.reject(error),
    ),
  );
  return asked?.answer === true;
}
