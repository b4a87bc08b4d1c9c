import { dirname } from 'node:path';
import type { RunSpec } from '../config/run-spec.ts';
import type { Change } from '../plan/changes.ts';
import { withLock } from '../plan/lock.ts';
import { type Transaction, rehearsal, transact } from '../plan/transaction.ts';
import { NodebootError } from '../support/errors.ts';
import { KUBELET_KUBECONFIG, STATE_FOLDER } from '../support/paths.ts';
import { type Context, type Run, recordChanges } from './run.ts';

type Ending = Partial<Pick<RunSpec, 'successFile' | 'spentFiles'>>;

/**
 * Runs `work` with the lock, in a transaction whose changes go into the result. In a dry run there is no lock, and the
 * transaction only lists the changes.
 */
export async function changeHost<T>(
  run: Run,
  { dryRun, ...ending }: Pick<RunSpec, 'dryRun'> & Ending,
  work: (transaction: Transaction) => Promise<T>,
): Promise<T> {
  const made: Change[] = [];
  let committed = 0;
  const recording = (transaction: Transaction): Transaction => ({
    ...transaction,
    async apply(changes) {
      const done = await transaction.apply(changes);
      // The state is nodeboot's own bookkeeping, and no part of the node.
      const shown = done.filter(({ target }) => !target.startsWith(`${STATE_FOLDER}/`));
      made.push(...shown);
      recordChanges(run, shown);
      run.result.changed ||= done.length > 0;
      return done;
    },
    async commit() {
      await transaction.commit();
      committed = run.result.changes.length;
    },
  });

  if (dryRun) {
    const value = await work(recording(rehearsal));
    run.result.diff = (await import('../plan/describe.ts')).describeChanges(made);
    return value;
  }
  requireRoot(run);
  try {
    const value = await withLock(run.host, run, () =>
      transact(run.host, run, (transaction) => work(recording(transaction))),
    );
    await markSuccess(run, ending);
    return value;
  } catch (error) {
    if (!(error instanceof NodebootError && error.code === 'UNDO_FAILED')) {
      run.result.changes.length = committed;
      run.result.changed = committed > 0;
    }
    throw error;
  }
}

export function requireRoot({ host }: Context): void {
  if (host.target.root !== '/' || host.system.isRoot()) return;
  throw new NodebootError(
    'PREFLIGHT_FAILED',
    '[IsPrivilegedUser] nodeboot is not running as root',
    'Run it with sudo. To try it without root, use --dry-run or --root DIR.',
  );
}

export async function markSuccess({ host: { target } }: Run, { successFile, spentFiles = [] }: Ending): Promise<void> {
  // Until the host has credentials, as after --configure-only, the token is still needed.
  for (const path of spentFiles) if (await target.stat(KUBELET_KUBECONFIG)) await target.remove(path);
  if (!successFile || (await target.stat(successFile))) return;
  await target.makeFolder(dirname(successFile), 0o755);
  await target.write(successFile, 'success\n', 0o644);
}
