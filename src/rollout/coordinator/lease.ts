// One process at a time gives turns. The state is in the cluster, so any other can go on where it has stopped.
import { type Api, find } from '../../kube/api.ts';
import { type Lease, leasePath } from '../../kube/objects.ts';
import { ROLLOUT_NAME } from '../record.ts';
import { LEASE_MS, hasDied, takeLease } from '../../cluster/lease.ts';
import type { Run } from '../../engine/run.ts';
import { NodebootError } from '../../support/errors.ts';
import { excerpt } from '../../support/text.ts';
import { withAbort } from '../../support/waiting.ts';
import type { Caller } from '../api-retry.ts';

const LEASE = leasePath(ROLLOUT_NAME, 'kube-system');

const busy = (holder: string): NodebootError =>
  new NodebootError(
    'ROLLOUT_BUSY',
    holder
      ? `Another nodeboot is at work on a rollout: ${excerpt(holder)}`
      : 'Another nodeboot has taken this rollout over',
    "'nodeboot rollout status' shows it, and 'nodeboot rollout abort' ends it.",
  );

/** The process that seems to give turns. It answers at once by comparing clocks, so it is only for showing. */
export async function findCoordinator(run: Run, api: Api): Promise<string | undefined> {
  const { holderIdentity: holder, renewTime = '' } = (await find<Lease>(api, LEASE, run.signal))?.spec ?? {};
  const isFresh = Date.parse(renewTime) + LEASE_MS > Date.now();
  return holder && isFresh && !(await hasDied(run, holder)) ? excerpt(holder) : undefined;
}

/** Resolves once the lease is known to last for some time. */
export type Confirm = () => Promise<void>;

/** `work`'s signal aborts if another process has taken over. */
export async function withRolloutLease<T>(
  run: Run,
  callerFor: (signal: AbortSignal) => Caller,
  waitMs: number,
  work: (signal: AbortSignal, confirm: Confirm) => Promise<T>,
): Promise<T> {
  const lease = await takeLease(run, { path: LEASE, call: (calls, signal) => callerFor(signal)(calls), waitMs, busy });
  return withAbort(run.signal, (signal, abort) => {
    lease.lost.catch(abort);
    return work(signal, () => lease.confirm(signal));
  }).finally(lease.release);
}
