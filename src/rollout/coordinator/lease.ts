// One process at a time coordinates a rollout. All state is in the cluster, so any other process can take over.
import { LEASE_MS, hasDied, takeLease } from '../../cluster/lease.apply.ts';
import type { Run } from '../../engine/run.ts';
import { type Api, find } from '../../kube/api.ts';
import { type Lease, leasePath } from '../../kube/objects.ts';
import { NodebootError } from '../../support/errors.ts';
import { excerpt } from '../../support/text.ts';
import { withAbort } from '../../support/waiting.ts';
import { type Caller, SLACK_MS, callerOf } from '../api-retry.ts';
import { type Pace, ROLLOUT_NAME } from '../record.ts';
import type { LeaseHolder } from './context.ts';

const LEASE = leasePath(ROLLOUT_NAME, 'kube-system');

const busy = (holder: string): NodebootError =>
  new NodebootError(
    'ROLLOUT_BUSY',
    holder
      ? `Another nodeboot is at work on a rollout: ${excerpt(holder)}`
      : 'Another nodeboot has taken this rollout over',
    "'nodeboot rollout status' shows it, and 'nodeboot rollout abort' ends it.",
  );

/** The process that seems to hold the Lease. This compares clocks to answer at once, so use it only for display. */
export async function findCoordinator(run: Run, api: Api): Promise<string | undefined> {
  const { holderIdentity: holder, renewTime = '' } = (await find<Lease>(api, LEASE, run.signal))?.spec ?? {};
  const isFresh = Date.parse(renewTime) + LEASE_MS > Date.now();
  return holder && isFresh && !(await hasDied(run, holder)) ? excerpt(holder) : undefined;
}

/** Waits up to `waitMs` for the Lease. The holder's signal aborts if another process takes the Lease over. */
export async function withRolloutLease<T>(
  run: Run,
  { api, pace, waitMs }: { api: Api; pace: Pace; waitMs: number },
  work: (holder: LeaseHolder) => Promise<T>,
): Promise<T> {
  const callerFor = (signal: AbortSignal): Caller => callerOf({ ...run, signal }, api, pace.timeoutMs + SLACK_MS);
  const lease = await takeLease(run, { path: LEASE, call: (calls, signal) => callerFor(signal)(calls), waitMs, busy });
  return withAbort(run.signal, (signal, abort) => {
    lease.lost.catch(abort);
    return work({ ...run, signal, api, call: callerFor(signal), confirmLease: () => lease.confirm(signal) });
  }).finally(lease.release);
}
