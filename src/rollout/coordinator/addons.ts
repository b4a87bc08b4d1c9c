import { fetchCopies } from '../../addons/plan.observe.ts';
import { applyAside } from '../../engine/session.ts';
import type { AddonsChange } from '../../kube/settings.observe.ts';
import { RESOURCE_KINDS, resource } from '../../registry/kinds.ts';
import { NodebootError } from '../../support/errors.ts';
import { withDeadline } from '../../support/waiting.ts';
import { ADDONS_MAP } from '../stored-settings.ts';
import type { Coordinator } from './context.ts';
import { COORDINATOR_MODE, storeSettings } from './write.apply.ts';

/** The settings name them first, so that an undo prunes whatever a rollout that has failed has made. */
export async function rollOutAddons(run: Coordinator, change: AddonsChange): Promise<void> {
  try {
    const all = await run.call((api, signal) => fetchCopies(api, change, signal));
    await run.confirmLease();
    await storeSettings(run, ADDONS_MAP);
    const addons = resource('addons', 'addons', { all, given: change.given, prunes: true, kubeconfig: run.kubeconfig });
    await withDeadline(run.stopping, run.rollout.pace.timeoutMs, (signal) =>
      applyAside({ ...run, signal }, RESOURCE_KINDS, COORDINATOR_MODE, [addons]),
    );
  } catch (error) {
    if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
    if (!run.stopping.aborted) run.stop({ code: 'CHANGES_KEPT', message: error.message, hint: error.hint });
  }
}
