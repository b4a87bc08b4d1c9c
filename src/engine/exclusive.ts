import { NodebootError } from '../support/errors.ts';
import { withHostLock } from './lock.ts';
import type { Mode } from './mode.ts';
import type { Context, Run } from './run.ts';

/** Runs `work`, which changes the host, as root and under the host's lock. A dry run needs neither. */
export async function exclusively<T>(run: Run, mode: Mode, work: () => Promise<T>): Promise<T> {
  requireRoot(run, mode);
  const earlier = run.result.changes.length;
  try {
    return await withHostLock(run, mode, work);
  } catch (error) {
    // Exit code 6 promises that the host is as it was.
    const hasChanged = !mode.dryRun && run.result.changes.length > earlier;
    if (!(error instanceof NodebootError) || error.exitCode !== 6 || !hasChanged) throw error;
    const hint = `The changes were past undoing, and stay. ${error.hint}`;
    throw new NodebootError('CHANGES_KEPT', error.message, hint, { cause: error });
  }
}

export function requireRoot({ host }: Context, mode?: Mode): void {
  if (mode?.dryRun || host.target.root !== '/' || host.system.isRoot()) return;
  const hint = `Run it with sudo.${mode ? ' To try it without root, use --dry-run or --root DIR.' : ''}`;
  throw new NodebootError('PREFLIGHT_FAILED', '[IsPrivilegedUser] nodeboot is not running as root', hint);
}
