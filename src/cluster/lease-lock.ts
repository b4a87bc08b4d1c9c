// A Lease as a lock for the whole cluster.
import { basename, dirname } from 'node:path';
import { type Api, allowStatus, find } from './api.ts';
import type { Lease } from './objects.ts';

// A Lease's times have six decimals.
const microTime = (): string => new Date().toISOString().replace('Z', '000Z');

interface Claim {
  holder: string;
  ms: number;
  /** Whether the lease may be taken from this other holder. */
  yields: (other: string) => boolean;
  /** It is lost if another has had it since, even one that has freed it again. */
  isRenewal?: boolean;
}

/** Nobody has a lease that has run out. */
export function holderOf(lease: Lease | undefined): string | undefined {
  const { holderIdentity, renewTime = '', leaseDurationSeconds = 0 } = lease?.spec ?? {};
  return Date.parse(renewTime) + leaseDurationSeconds * 1000 > Date.now() ? holderIdentity : undefined;
}

/** Takes the lease at `path` unless another has it and it has not run out. Gives whoever has it then. */
export async function acquireLease(api: Api, path: string, claim: Claim, signal: AbortSignal): Promise<string> {
  const { holder, ms, yields, isRenewal } = claim;
  const lease = await find<Lease>(api, path, signal);
  if (isRenewal && lease && lease.spec?.holderIdentity !== holder) return lease.spec?.holderIdentity ?? '';
  const other = holderOf(lease);
  if (other && other !== holder && !yields(other)) return other;
  const body = {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name: basename(path), resourceVersion: lease?.metadata?.resourceVersion },
    spec: { holderIdentity: holder, renewTime: microTime(), leaseDurationSeconds: Math.ceil(ms / 1000) },
  };
  const writing = api.call<Lease>(lease ? 'PUT' : 'POST', lease ? path : dirname(path), { body, signal });
  return (await writing.catch(allowStatus(409))) ? holder : acquireLease(api, path, claim, signal);
}

/** Gives the lease to `next`, or with an empty name frees it, if `holder` still has it. */
export async function handOver(
  api: Api,
  path: string,
  holder: string,
  next: string,
  signal: AbortSignal,
): Promise<void> {
  const lease = await find<Lease>(api, path, signal);
  if (lease?.spec?.holderIdentity !== holder) return;
  const body = { metadata: { resourceVersion: lease.metadata?.resourceVersion }, spec: { holderIdentity: next } };
  await api.call('PATCH', path, { body, signal });
}
