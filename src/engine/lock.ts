import type { Host } from '../host/host.ts';
import { RetryableError } from '../support/errors.ts';
import { LOCK_FOLDER } from '../support/paths.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import type { DryRunOption } from './mode.ts';
import type { Run } from './run.ts';

let claimsMade = 0;

/** For a command that has no session, but must not see another run half way. A dry run takes no lock. */
export const withHostLock = <T>(run: Run, { dryRun }: DryRunOption, work: () => Promise<T>): Promise<T> =>
  dryRun ? work() : withLock(run.host, run, work);

/**
 * Runs `work` as the only nodeboot at work on this host, waiting for any other until the deadline.
 *
 * Node.js has no flock(). Each run leaves a claim that names its process, and then looks for other claims: of two that
 * overlap, at least one sees the other and steps back. A claim whose process is gone counts for nothing.
 */
export async function withLock<T>(host: Host, waiting: Waiting, work: () => Promise<T>): Promise<T> {
  const { target, system } = host;
  const own = `${system.pid}-${(await system.process(system.pid))?.startTicks ?? 0}-${++claimsMade}`;
  const release = (): Promise<boolean> => target.remove(`${LOCK_FOLDER}/${own}`);
  await target.makeFolder(LOCK_FOLDER, 0o700);
  await retry(waiting, async () => {
    await target.overwrite(`${LOCK_FOLDER}/${own}`, '');
    const holder = await findOtherClaim(host, own);
    if (holder === undefined) return;
    await release();
    const hint = 'Let it finish, then try again.';
    throw new RetryableError('LOCKED', `Another nodeboot (process ${holder}) is at work on this host`, hint);
  });
  try {
    return await work();
  } finally {
    await release();
  }
}

async function findOtherClaim(host: Host, own: string): Promise<number | undefined> {
  for (const claim of await host.target.list(LOCK_FOLDER)) {
    if (claim === own) continue;
    const pid = await livingOwner(host, claim);
    if (pid !== undefined) return pid;
    await host.target.remove(`${LOCK_FOLDER}/${claim}`);
  }
  return undefined;
}

async function livingOwner({ system }: Host, claim: string): Promise<number | undefined> {
  const [pid = 0, startTicks] = claim.split('-').map(Number);
  const owner = await system.process(pid);
  return owner && owner.startTicks === startTicks ? pid : undefined;
}

/** The run that has the lock, for one that only looks. Any other that has a claim just now has made it later. */
export async function findLockHolder(host: Host): Promise<{ pid: number; since: number } | undefined> {
  const holders: { pid: number; since: number }[] = [];
  for (const claim of await host.target.list(LOCK_FOLDER)) {
    const pid = await livingOwner(host, claim);
    const found = await host.target.stat(`${LOCK_FOLDER}/${claim}`);
    if (pid !== undefined && found) holders.push({ pid, since: found.modifiedAt });
  }
  return holders.sort((a, b) => a.since - b.since)[0];
}
