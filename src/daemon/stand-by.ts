// A head start for a worker's first boot. Whatever is not done here, the daemon's next pass does.
import type { Config } from '../config/config.ts';
import { wantsInstall } from '../install/install-spec.ts';
import { requireRoot } from '../engine/session.ts';
import type { WatchFolders } from '../host/watch-folders.ts';
import { type Context, type Result, type Run, emptyResult, runCommand } from '../engine/run.ts';
import { NodebootError, allow, hasCode } from '../support/errors.ts';
import { CONFIG_FOLDER, CONFIG_ROOT } from '../support/paths.ts';
import { sleep, untilAborted, withAbort } from '../support/waiting.ts';
import { joinsWorker, makeNode, readConfig } from './first-boot.ts';
import { findPhase } from './phase.ts';
import { SETTLE_MS } from './settle.ts';
import { warmUp } from './warm-up.ts';

export interface Standing {
  watchFolders: WatchFolders;
  /** Ends the wait, but not a join that has begun. */
  dismissed: AbortSignal;
  settleMs?: number;
  /** Told when a join has ended whose result stands, as a success or a failure. */
  onJoin(): void;
}

/** Loads all that a join needs, and begins it the moment that the config files describe a worker. */
export function standBy(context: Context, standing: Standing): Promise<Result> {
  return runCommand(context, Infinity, async (run) => {
    requireRoot(run);
    await withAbort(run.signal, async (waiting, stopWaiting) => {
      if (standing.dismissed.aborted) return;
      standing.dismissed.addEventListener('abort', stopWaiting);
      for (let isWarm = false; !waiting.aborted; isWarm = true) {
        // The watch outlasts a dismissal, since a join that has begun depends on it.
        const change = standing.watchFolders([CONFIG_ROOT, CONFIG_FOLDER], run.signal);
        const config = await workerConfig(run).catch(allow((error) => error instanceof NodebootError));
        if (config && (await joinUnsettled(run, config, change, standing))) return;
        if (!isWarm) await warmUp({ ...run, signal: waiting }, change);
        await untilAborted(change, waiting).catch(() => {});
      }
    });
  });
}

/** An install or a control plane does lasting work early on, and so is left until the files have settled. */
async function workerConfig(run: Run): Promise<Config | undefined> {
  const config = await readConfig(run);
  const isPlain = joinsWorker(config) && !wantsInstall(config) && !config.documents.JoinConfiguration?.dryRun;
  return isPlain && (await findPhase(run)).name === 'new' ? config : undefined;
}

/**
 * Joins with files that may still be being written. If they change before they have settled, the join is undone, which is
 * before its kubelet registers. That, and any other failure so early, counts for nothing and gives false.
 */
function joinUnsettled(run: Run, config: Config, change: Promise<void>, standing: Standing): Promise<boolean> {
  return withAbort(run.signal, async (signal, abort) => {
    let isSettled = false;
    const settling = sleep(standing.settleMs ?? SETTLE_MS, signal).then(() => void (isSettled = true));
    const changed = new NodebootError('INTERRUPTED', 'The config is still being written', 'The daemon waits for it.');
    Promise.race([settling, change]).then(
      () => isSettled || abort(changed),
      () => {},
    );
    try {
      await makeNode({ ...run, signal }, config);
    } catch (error) {
      if (isSettled || run.signal.aborted || hasCode(error, 'UNDO_FAILED')) {
        standing.onJoin();
        throw error;
      }
      run.result.warnings.length = 0;
      Object.assign(run.result, emptyResult(), { warnings: run.result.warnings });
      return false;
    }
    standing.onJoin();
    return true;
  });
}
