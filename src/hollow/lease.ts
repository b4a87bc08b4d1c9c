import { type Api, find, hasStatus } from '../kube/api.ts';
import { type Lease, type Node, leasePath, renewedLease } from '../kube/objects.ts';

const LEASE_SECONDS = 40;

/** Renews a node's Lease, or creates it if `version` is empty. Gives the new version, which spares the next call a read. */
export async function renewLease(
  api: Api,
  { metadata: { name, uid } }: Node,
  version: string | undefined,
  signal: AbortSignal,
): Promise<string | undefined> {
  const put = async (resourceVersion: string | undefined): Promise<string | undefined> => {
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name, uid }];
    const body = renewedLease({ name, resourceVersion, ownerReferences }, name, LEASE_SECONDS);
    // A PUT also creates a Lease.
    return (await api.call<Lease>('PUT', leasePath(name), { body, signal })).metadata?.resourceVersion;
  };
  try {
    if (version !== undefined) return await put(version);
  } catch (error) {
    // 409 for a version that is out of date, and 422 for none where a Lease exists.
    if (!hasStatus(error, 409, 422)) throw error;
  }
  return put((await find<Lease>(api, leasePath(name), signal))?.metadata?.resourceVersion);
}
