import { type Context, runCommand } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { allowCode } from '../support/errors.ts';
import { callerOf } from './api-retry.ts';
import { type ProgressListener, coordinate } from './coordinator/coordinator.ts';
import { withRolloutLease } from './coordinator/lease.ts';
import { catchUp } from './coordinator/stages.ts';
import { isBack } from './node-labels.ts';
import { readRollout } from './record.ts';
import { type RolloutResult, requireDone, summaryOf } from './result.ts';

/** Updates the nodes that a finished rollout left behind, and that are back. */
export function rolloutCatchUp(context: Context, progress?: ProgressListener): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    const api = await adminClient(run);
    const { rollout: seen } = (await callerOf(run, api)(readRollout)) ?? {};
    if (seen?.phase !== 'done') return { nodes: [] };
    // If the Lease is taken, another control plane is doing this.
    const ending = await withRolloutLease(run, { api, pace: seen.pace, waitMs: 0 }, async (holder) => {
      const { rollout } = (await holder.call(readRollout)) ?? {};
      if (rollout?.phase !== 'done') return undefined;
      return coordinate(holder, rollout, { stages: (own) => catchUp(own, own.plan.all.filter(isBack)), progress });
    }).catch(allowCode('ROLLOUT_BUSY'));
    if (ending) requireDone(ending.rollout);
    return { rollout: ending && summaryOf(ending.rollout), nodes: ending?.nodes ?? [] };
  });
}
