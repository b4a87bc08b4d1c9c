import { updateOf } from './node-labels.ts';
import { ROLLOUT_NAME, readRollout } from './record.ts';
import { type Context, recordChanges, runCommand } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { retry, withDeadline } from '../support/waiting.ts';
import { SLACK_MS, callerOf } from './api-retry.ts';
import { type Progress, coordinate, inCharge, updateRollout } from './coordinator/coordinator.ts';
import { LEASE_MS } from '../cluster/lease.ts';
import { listAsAdministrator } from './nodes.observe.ts';
import { type RolloutResult, summaryOf } from './result.ts';
import { API_WAIT_MS, type RolloutStatusOptions } from './status.ts';

/**
 * Ends the rollout that is under way, or the catching up after it. Nodes that are applying the change finish first, and
 * no node is taken back.
 */
export function rolloutAbort(
  context: Context,
  { kubeconfig, progress }: RolloutStatusOptions & { progress?: Progress } = {},
): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    const api = await adminClient(run, kubeconfig);
    const [nodes, found] = await withDeadline(run.signal, API_WAIT_MS, (signal) =>
      retry(
        { ...run, signal },
        async () => [await listAsAdministrator(api, signal), await readRollout(api, signal)] as const,
      ),
    );
    if (!found || (found.rollout.phase !== 'running' && !nodes.some((node) => updateOf(node)))) return { nodes: [] };

    // The process that is at work sees this, and winds down.
    const { id, pace } = found.rollout;
    const aborted = await updateRollout(callerOf(run, api, API_WAIT_MS), (current) =>
      current?.id === id && current.phase !== 'failed' ? { ...current, phase: 'aborted' } : undefined,
    );
    if (aborted?.id !== id) return { nodes: [] };
    recordChanges(run, [{ action: 'update', target: `ConfigMap/kube-system/${ROLLOUT_NAME}` }]);
    const waits = { timeoutMs: pace.timeoutMs, waitMs: pace.timeoutMs + SLACK_MS + LEASE_MS };
    const ending = await inCharge(run, api, waits, async (charge) => {
      // Another may have begun while this waited, and has then wound that one down.
      const current = (await charge.call(readRollout))?.rollout;
      if (current?.id !== id) return { rollout: aborted, nodes: [] };
      // Its last node was done before it heard of this.
      if (current.phase === 'done') return { rollout: current, nodes: [] };
      return coordinate(charge, current, () => Promise.resolve(), progress);
    });
    return { rollout: summaryOf(ending.rollout), nodes: ending.nodes };
  });
}
