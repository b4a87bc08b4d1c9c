// One process at a time gives turns. The state is in the cluster, so any other can go on where it has stopped.
import { type Api, find } from '../../cluster/api.ts';
import { acquireLease, handOver, holderOf } from '../../cluster/lease-lock.ts';
import { type Lease, leasePath } from '../../cluster/objects.ts';
import { ROLLOUT_NAME } from '../../rollout/record.ts';
import type { Run } from '../../run/run.ts';
import { NodebootError } from '../../support/errors.ts';
import { excerpt } from '../../support/text.ts';
import { sleep, untilAborted, withAbort, withDeadline } from '../../support/waiting.ts';
import type { Caller } from './caller.ts';

const LEASE = leasePath(ROLLOUT_NAME, 'kube-system');
export const LEASE_MS = 30_000;

const busy = (holder: string): NodebootError =>
  new NodebootError(
    'ROLLOUT_BUSY',
    holder
      ? `Another nodeboot is at work on a rollout: ${excerpt(holder)}`
      : 'Another nodeboot has taken this rollout over',
    "'nodeboot rollout status' shows it, and 'nodeboot rollout abort' ends it.",
  );

async function nameOfProcess({ host: { system } }: Run, pid: number): Promise<string> {
  const [found, { bootId }] = [await system.process(pid), await system.identity()];
  return `process ${pid} on ${system.hostname()} (${bootId?.slice(0, 8)}-${found?.startTicks})`;
}

/** Whether it was a process of this host, since its boot, and is gone. */
async function hasDied(run: Run, holder: string): Promise<boolean> {
  const now = await nameOfProcess(run, Number(/^process (\d+) /.exec(holder)?.[1] ?? 0));
  const hostOf = (name: string): string => name.replace(/-\w+\)$/, '');
  return now !== holder && hostOf(now) === hostOf(holder);
}

/** The process that gives turns at this moment. */
export async function findCoordinator(run: Run, api: Api): Promise<string | undefined> {
  const holder = holderOf(await find<Lease>(api, LEASE, run.signal));
  return holder && !(await hasDied(run, holder)) ? excerpt(holder) : undefined;
}

/** Resolves once the lease is known to last for some time. */
export type Confirm = () => Promise<void>;

/** `work`'s signal aborts if another process has taken over, as it may after an outage of the API server. */
export async function withLease<T>(
  run: Run,
  { api, call }: { api: Api; call: Caller },
  patienceMs: number,
  work: (signal: AbortSignal, confirm: Confirm) => Promise<T>,
): Promise<T> {
  const holder = await nameOfProcess(run, run.host.system.pid);
  let [renewedAt, dead] = [-Infinity, ''];
  const claim = (): Promise<string> =>
    call(async (api, signal) => {
      const asked = performance.now();
      // Whoever has had it in between may have ended this rollout.
      const isRenewal = renewedAt > -Infinity;
      const yields = (other: string): boolean => other === dead;
      const owner = await acquireLease(api, LEASE, { holder, ms: LEASE_MS, yields, isRenewal }, signal);
      if (owner === holder) renewedAt = asked;
      return owner;
    });

  const until = performance.now() + patienceMs;
  for (let owner = await claim(), told = ''; owner !== holder; told = owner, owner = await claim()) {
    if (await hasDied(run, owner)) dead = owner;
    else if (performance.now() >= until) throw busy(owner);
    else if (told !== owner) run.reporter.step(`Waiting: ${busy(owner).message}`);
    if (dead !== owner) await sleep(1000, run.signal);
  }

  let renewing: Promise<string> | undefined;
  try {
    return await withAbort(run.signal, (signal, abort) => {
      const renew = async (): Promise<never> => {
        for (;;) {
          await sleep(LEASE_MS / 3, signal);
          const owner = await (renewing = claim());
          if (owner !== holder) throw busy(owner);
        }
      };
      renew().catch(abort);
      return work(signal, async () => {
        while (performance.now() - renewedAt > (2 * LEASE_MS) / 3) await sleep(200, signal);
      });
    });
  } finally {
    // If this fails, the lease runs out.
    await withDeadline(undefined, 3000, async (signal) => {
      await untilAborted(Promise.allSettled([renewing]), signal);
      await handOver(api, LEASE, holder, '', signal);
    }).catch(() => {});
  }
}
