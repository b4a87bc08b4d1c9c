// A Lease as a lock for the whole cluster.
import { basename, dirname } from 'node:path';
import { type Api, allowStatus, find } from './api.ts';
import { type Lease, leaseTime } from './objects.ts';

export interface Claim {
  holder: string;
  ms: number;
  /** Whether the lease may be taken from whoever has it. */
  isAbandoned: (lease: Lease) => boolean | Promise<boolean>;
  /** A renewal fails if another holder has had the Lease meanwhile, even if it is free again. */
  isRenewal?: boolean;
}

/** Takes the Lease at `path` unless another holder has it. Gives the holder afterwards. */
export async function acquireLease(api: Api, path: string, claim: Claim, signal: AbortSignal): Promise<string> {
  const { holder, ms, isAbandoned, isRenewal } = claim;
  const lease = await find<Lease>(api, path, signal);
  const other = lease?.spec?.holderIdentity ?? '';
  if (lease && other !== holder && (isRenewal || (other && !(await isAbandoned(lease))))) return other;
  const body = {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name: basename(path), resourceVersion: lease?.metadata?.resourceVersion },
    spec: { holderIdentity: holder, renewTime: leaseTime(), leaseDurationSeconds: Math.ceil(ms / 1000) },
  };
  const writing = api.call<Lease>(lease ? 'PATCH' : 'POST', lease ? path : dirname(path), { body, signal });
  return (await writing.catch(allowStatus(409))) ? holder : acquireLease(api, path, claim, signal);
}

/** Frees the lease, if `holder` still has it. */
export async function releaseLease(api: Api, path: string, holder: string, signal: AbortSignal): Promise<void> {
  const lease = await find<Lease>(api, path, signal);
  if (lease?.spec?.holderIdentity !== holder) return;
  const body = { metadata: { resourceVersion: lease.metadata?.resourceVersion }, spec: { holderIdentity: '' } };
  await api.call('PATCH', path, { body, signal });
}
