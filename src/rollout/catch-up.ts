import { isBack } from './node-labels.ts';
import { readRollout } from './record.ts';
import { type Context, runCommand } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { allowCode } from '../support/errors.ts';
import { callerOf } from './api-retry.ts';
import { type Progress, coordinate, inCharge } from './coordinator/coordinator.ts';
import { type RolloutResult, requireDone, summaryOf } from './result.ts';
import { catchUp } from './coordinator/stages.ts';
import { API_WAIT_MS } from './status.ts';

/** Gives their turns to the nodes that a finished rollout went on without, and that are back. */
export function rolloutCatchUp(context: Context, progress?: Progress): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    const api = await adminClient(run);
    const { rollout: seen } = (await callerOf(run, api, API_WAIT_MS)(readRollout)) ?? {};
    if (seen?.phase !== 'done') return { nodes: [] };
    // If the lease is taken, another control plane is at it.
    const ending = await inCharge(run, api, { timeoutMs: seen.pace.timeoutMs, waitMs: 0 }, async (charge) => {
      const { rollout } = (await charge.call(readRollout)) ?? {};
      if (rollout?.phase !== 'done') return undefined;
      return coordinate(charge, rollout, (stages) => catchUp(stages, stages.plan.all.filter(isBack)), progress);
    }).catch(allowCode('ROLLOUT_BUSY'));
    if (ending) requireDone(ending.rollout);
    return { rollout: ending && summaryOf(ending.rollout), nodes: ending?.nodes ?? [] };
  });
}
