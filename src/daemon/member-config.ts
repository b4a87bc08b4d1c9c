import type { Config } from '../config/config.ts';
import { changesInputs, configInUse } from '../config/stored.ts';
import { readDaemonConfig } from '../state/daemon-config.observe.ts';
import type { State } from '../state/state.ts';
import { NodebootError } from '../support/errors.ts';
import { reconcileKubelet } from './member-kubelet.ts';
import { refuseIfRejected, reject } from '../state/rejection.apply.ts';
import { type Reconcile, applyDaemonSettings } from './report.ts';

/** Reconciles a node with its config files, or with the config in use if those are invalid or fail. */
export async function reconcileConfig(run: Reconcile, state: State): Promise<void> {
  const { host } = run;
  let wanted: Config | undefined;
  try {
    wanted = await readDaemonConfig(run, state);
    if (changesInputs(wanted, state)) await refuseIfRejected(host.target, wanted);
    await reconcileKubelet(run, wanted, state);
    applyDaemonSettings(run, wanted.documents);
  } catch (error) {
    if (!(error instanceof NodebootError) || run.signal.aborted || error.code === 'UNDO_FAILED') throw error;
    if (wanted && !changesInputs(wanted, state)) throw error;
    // A config that was refused before it touched the host costs nothing to check again.
    if (wanted && error.exitCode === 6) await reject(host.target, wanted, error);
    await reconcileKubelet(run, configInUse(state), state).catch((other: unknown) => {
      if (!(other instanceof NodebootError)) throw other;
      if (other.message !== error.message) run.reporter.warn(other.message);
    });
    throw error;
  }
}
