import { LEASE_MS } from '../cluster/lease.apply.ts';
import { type Context, recordChanges, runCommand } from '../engine/run.ts';
import { failoverAdminClient } from '../state/admin.ts';
import { retry, withDeadline } from '../support/waiting.ts';
import { API_WAIT_MS, SLACK_MS, callerOf } from './api-retry.ts';
import { type ProgressListener, coordinate } from './coordinator/coordinator.ts';
import { withRolloutLease } from './coordinator/lease.ts';
import { updateRecord } from './coordinator/write.apply.ts';
import { updateOf } from './node-labels.ts';
import { listAsAdministrator } from './nodes.observe.ts';
import { ROLLOUT_TARGET, readRollout } from './record.ts';
import { type RolloutResult, summaryOf } from './result.ts';
import type { RolloutStatusOptions } from './status.ts';

/**
 * Ends the rollout that is under way, or the catching up after it. Nodes that are applying the change finish first, and
 * no node is taken back.
 */
export function rolloutAbort(
  context: Context,
  { kubeconfig, progress }: RolloutStatusOptions & { progress?: ProgressListener } = {},
): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    const api = await failoverAdminClient(run, kubeconfig);
    const [nodes, found] = await withDeadline(run.signal, API_WAIT_MS, (signal) =>
      retry(
        { ...run, signal },
        async () => [await listAsAdministrator(api, signal), await readRollout(api, signal)] as const,
      ),
    );
    if (!found || (found.rollout.phase !== 'running' && !nodes.some((node) => updateOf(node)))) return { nodes: [] };

    // The coordinator sees this, and winds down.
    const { id, pace } = found.rollout;
    const aborted = await updateRecord({ ...run, call: callerOf(run, api) }, (current) =>
      current?.id === id && current.phase !== 'failed' ? { ...current, phase: 'aborted' } : undefined,
    );
    if (aborted?.id !== id) return { nodes: [] };
    recordChanges(run, [{ action: 'update', target: ROLLOUT_TARGET }]);
    const lease = { api, pace, waitMs: pace.timeoutMs + SLACK_MS + LEASE_MS };
    const ending = await withRolloutLease(run, lease, async (holder) => {
      // Another rollout may have begun during the wait, and has then wound this one down.
      const current = (await holder.call(readRollout))?.rollout;
      if (current?.id !== id) return { rollout: aborted, nodes: [] };
      // The last node was done before the coordinator saw the abort.
      if (current.phase === 'done') return { rollout: current, nodes: [] };
      return coordinate({ ...holder, kubeconfig }, current, { progress });
    });
    return { rollout: summaryOf(ending.rollout), nodes: ending.nodes };
  });
}
