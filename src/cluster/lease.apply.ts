// A Lease as a lock for the whole cluster: a process holds it, or waits for it.
import { EventEmitter, once } from 'node:events';
import { basename, dirname } from 'node:path';
import type { Run } from '../engine/run.ts';
import { type Api, allowStatus, find } from '../kube/api.ts';
import { type Lease, renewedLease } from '../kube/objects.ts';
import { NodebootError, RetryableError, allow } from '../support/errors.ts';
import { inBackground, sleep, timedOut, untilAborted, withDeadline } from '../support/waiting.ts';

export const LEASE_MS = 30_000;

export interface LeaseRequest {
  path: string;
  /** Makes the calls on an API server that answers. */
  call: <T>(calls: (api: Api, signal: AbortSignal) => Promise<T>, signal: AbortSignal) => Promise<T>;
  /** How long to wait for a holder that is alive. One that is not is always waited out. */
  waitMs: number;
  busy: (holder: string) => NodebootError;
  /** In place of this process's name, for a lease that several processes hold together. */
  holder?: string;
}

export interface HeldLease {
  /** Rejects when another process has taken over, as it may after an outage of the API server. */
  lost: Promise<never>;
  /** Resolves once the lease is known to last for some time. */
  confirm: (signal: AbortSignal) => Promise<void>;
  release: () => Promise<void>;
  /** Stops renewing it. It runs out unless another process renews it. */
  leave: () => void;
}

/** Whether the lease may be taken from whoever has it. */
type IsAbandoned = (lease: Lease) => boolean | Promise<boolean>;

/** Takes a lease, and renews it until it is released, even past the run's deadline. */
export async function takeLease(run: Run, request: LeaseRequest): Promise<HeldLease> {
  const { path, call, busy } = request;
  const holder = request.holder ?? (await nameOfProcess(run, run.host.system.pid));
  let renewedAt = -Infinity;
  const renewals = new EventEmitter();
  /** Takes or renews it. Gives the other holder, if there is one. */
  async function claim(api: Api, signal: AbortSignal, isAbandoned?: IsAbandoned): Promise<string | undefined> {
    const asked = performance.now();
    const lease = await find<Lease>(api, path, signal);
    const other = lease?.spec?.holderIdentity ?? '';
    // A renewal fails if another holder has had the Lease meanwhile, even if it is free again.
    if (lease && other !== holder && (!isAbandoned || (other && !(await isAbandoned(lease))))) return other;
    const metadata = { name: basename(path), resourceVersion: lease?.metadata?.resourceVersion };
    const body = renewedLease(metadata, holder, LEASE_MS / 1000);
    const writing = api.call<Lease>(lease ? 'PATCH' : 'POST', lease ? path : dirname(path), { body, signal });
    if (!(await writing.catch(allowStatus(409)))) return claim(api, signal, isAbandoned);
    renewedAt = asked;
    renewals.emit('renewed');
    return undefined;
  }
  await waitFor(run, request, (isAbandoned) => call((api, signal) => claim(api, signal, isAbandoned), run.signal));

  const end = new AbortController();
  const renew = async (): Promise<never> => {
    for (;;) {
      await sleep(LEASE_MS / 6, end.signal);
      const owner = await call(claim, end.signal).catch(allow((error) => error instanceof RetryableError));
      if (owner !== undefined) throw busy(owner);
    }
  };
  const lost = inBackground(renew());
  return {
    lost,
    async confirm(signal) {
      while (performance.now() - renewedAt > (2 * LEASE_MS) / 3) await untilAborted(once(renewals, 'renewed'), signal);
    },
    leave: () => end.abort(),
    async release() {
      end.abort();
      // A renewal that is under way may get in between. If this fails, the lease runs out.
      const free = async (api: Api, signal: AbortSignal): Promise<void> => {
        const lease = await find<Lease>(api, path, signal);
        if (lease?.spec?.holderIdentity !== holder) return;
        const body = { metadata: { resourceVersion: lease.metadata?.resourceVersion }, spec: { holderIdentity: '' } };
        await api.call('PATCH', path, { body, signal });
      };
      await withDeadline(undefined, RELEASED_WITHIN_MS, (signal) =>
        call(free, signal).catch(() => call(free, signal)),
      ).catch(() => {});
    },
  };
}

const RELEASED_WITHIN_MS = 5000;

/** Waits until nobody holds the lease, and does not take it. */
export const awaitFreeLease = (run: Run, request: LeaseRequest): Promise<void> =>
  waitFor(run, request, (isAbandoned) =>
    request.call(async (api, signal) => {
      const lease = await find<Lease>(api, request.path, signal);
      return lease?.spec?.holderIdentity && !(await isAbandoned(lease)) ? lease.spec.holderIdentity : undefined;
    }, run.signal),
  );

/**
 * Repeats `attempt` while it gives another holder. Clocks differ from host to host, so a lease has run out only when
 * this process has seen it unchanged for all of its duration.
 */
async function waitFor(
  run: Run,
  { waitMs, busy }: LeaseRequest,
  attempt: (isAbandoned: IsAbandoned) => Promise<string | undefined>,
): Promise<void> {
  const until = performance.now() + waitMs;
  let last: { stamp: string; at: number; isAlive: boolean } | undefined;
  const isAbandoned = async ({ spec = {} }: Lease): Promise<boolean> => {
    const stamp = `${spec.holderIdentity} ${spec.renewTime}`;
    if (last?.stamp !== stamp) last = { stamp, at: performance.now(), isAlive: last !== undefined };
    return performance.now() - last.at > LEASE_MS || hasDied(run, spec.holderIdentity ?? '');
  };
  for (let told: string | undefined; ;) {
    const owner = await attempt(isAbandoned);
    if (owner === undefined) return;
    if (last?.isAlive && performance.now() >= until) throw busy(owner);
    if (told !== owner) run.reporter.step(`Waiting: ${busy((told = owner)).message}`);
    await sleep(1000, run.signal).catch((error: Error) => Promise.reject(timedOut(run.signal) ? busy(owner) : error));
  }
}

async function nameOfProcess({ host: { system } }: Run, pid: number): Promise<string> {
  const found = await system.process(pid);
  const { bootId } = await system.identity();
  return `process ${pid} on ${system.hostname()} (${bootId?.slice(0, 8)}-${found?.startTicks})`;
}

/** Whether the holder was a process of this host, since its boot, and is gone. */
export async function hasDied(run: Run, holder: string): Promise<boolean> {
  const now = await nameOfProcess(run, Number(/^process (\d+) /.exec(holder)?.[1] ?? 0));
  const hostOf = (name: string): string => name.replace(/-\w+\)$/, '');
  return now !== holder && hostOf(now) === hostOf(holder);
}
