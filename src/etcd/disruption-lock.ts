// The one lock of a cluster's control planes. Whatever stops their pods or removes a member of etcd holds it.
import { askFor } from '../cluster/admin-api.ts';
import { type LeaseRequest, LEASE_MS, awaitFreeLease, takeLease } from '../cluster/lease.apply.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { type Api, allowStatus } from '../kube/api.ts';
import { Forbidden } from '../kube/forbidden.ts';
import { type Endpoints, API_ENDPOINTS_PATH, leasePath, serversOf } from '../kube/objects.ts';
import { adminAccess, adminClient } from '../state/admin.ts';
import { NodebootError, RetryableError, allow, allowCode } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { sleep, withDeadline } from '../support/waiting.ts';
import { requireQuorumWithoutOwn } from './quorum.observe.ts';

export const DISRUPTION_LEASE = leasePath('nodeboot-disruption', 'kube-system');

export interface Disruption {
  /** It stops this host's member of etcd. */
  stopsEtcd?: boolean;
  /** It takes this host's member out of etcd, after which its API server would leave a request unanswered. */
  leavesEtcd?: boolean;
  /** It may be what brings this control plane back, and so goes on when no API server can give the lock. */
  isRepair: boolean;
  /** It waits for a member of etcd that is down, and then goes on regardless. */
  isUrgent?: boolean;
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
  /** The name under which several processes hold the lock together. */
  holder?: string;
  /** Another of those processes releases it. */
  keeps?: boolean;
}

// It leaves time for the change itself within the default deadline.
const LOCK_WAIT_MS = 180_000;

/** Runs `work` as the only disruption in the cluster, and only if etcd keeps its quorum. */
export async function whileLocked<T>(run: Run, disruption: Disruption, work: () => Promise<T>): Promise<T> {
  const { holder, keeps } = disruption;
  const taking = unlessUnreachable(run, disruption, LOCK_WAIT_MS, (request) => takeLease(run, { ...request, holder }));
  const lease = await taking.catch(allow((error) => disruption.isRepair && error instanceof Forbidden));
  if (!lease && !disruption.isRepair) {
    const message = "No API server can give the lock that a restart of a control plane's pod needs";
    throw new NodebootError('API_UNREACHABLE', message, "'nodeboot status' says why. Nothing was changed.");
  }
  try {
    if (disruption.stopsEtcd) await requireQuorumWithoutOwn(run, disruption.isUrgent);
    return await work();
  } finally {
    if (keeps) lease?.leave();
    else await lease?.release();
  }
}

/** Waits until no other control plane is being restarted, so that a check of the cluster's health sees it at rest. */
export const awaitNoDisruption = (run: Run, kubeconfig?: string, waitMs = LOCK_WAIT_MS): Promise<void> =>
  unlessUnreachable(run, { kubeconfig }, waitMs, (request) => awaitFreeLease(run, request)).catch(allowStatus(403));

const busy = (holder: string): NodebootError =>
  new NodebootError(
    'CONTROL_PLANE_BUSY',
    `Another nodeboot is restarting or removing a control plane: ${excerpt(holder)}`,
    'Let it finish, then try again. Nothing was changed.',
  );

const ANSWERS_WITHIN_MS = 3000;
// An API server that has just started refuses all until it has read its roles.
const UNREACHABLE_AFTER_MS = 3000;

/** Undefined if no API server takes the request. Once a holder has been seen, an outage may be its work, and is waited out. */
async function unlessUnreachable<T>(
  run: Run,
  { kubeconfig, leavesEtcd }: Pick<Disruption, 'kubeconfig' | 'leavesEtcd'>,
  waitMs: number,
  use: (request: LeaseRequest) => Promise<T>,
): Promise<T | undefined> {
  const servers = await apiServersOf(run, kubeconfig).catch(allowCode('CREDENTIALS_INVALID'));
  if (!servers) return undefined;
  if (leavesEtcd) servers.push(servers.shift()!);
  let hasSeenHolder = false;
  const call: LeaseRequest['call'] = async (calls, signal) => {
    const until = performance.now() + (hasSeenHolder ? waitMs + LEASE_MS : UNREACHABLE_AFTER_MS);
    for (; ; await sleep(500, signal)) {
      try {
        return await onAnyServer(servers, calls, signal);
      } catch (error) {
        if (!(error instanceof RetryableError) || performance.now() >= until) throw error;
      }
    }
  };
  const request = {
    path: DISRUPTION_LEASE,
    call,
    waitMs,
    busy: (holder: string) => ((hasSeenHolder = true), busy(holder)),
  };
  return use(request).catch(allow((error) => error instanceof RetryableError && !hasSeenHolder && !run.signal.aborted));
}

/** The holder may stop its own API server, and must then renew the lock through another. */
async function apiServersOf(run: Run, kubeconfig: string | undefined): Promise<Api[]> {
  const own = await adminClient(run, kubeconfig);
  const access = await adminAccess(run.host.target, kubeconfig);
  const known = serversOf((await askFor<Endpoints>(run, API_ENDPOINTS_PATH, kubeconfig))?.answer);
  const others = known.length === 1 ? [] : [...known.map((server) => ({ ...access, server, direct: true })), access];
  return [own, ...others.filter(({ server }) => server !== own.server).map((other) => clientOf(run, other))];
}

/** A server that fails goes to the end of the list. */
async function onAnyServer<T>(
  servers: Api[],
  calls: (api: Api, signal: AbortSignal) => Promise<T>,
  outer: AbortSignal,
): Promise<T> {
  let cause = '';
  for (const api of [...servers]) {
    try {
      return await withDeadline(outer, ANSWERS_WITHIN_MS, (signal) => calls(api, signal));
    } catch (error) {
      if (!(error instanceof NodebootError) || error instanceof Forbidden || outer.aborted) throw error;
      servers.push(...servers.splice(servers.indexOf(api), 1));
      cause = error.message;
    }
  }
  throw new RetryableError('API_UNREACHABLE', cause, "'nodeboot status' says why. Nothing was changed.");
}
