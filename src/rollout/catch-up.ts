import { type Context, type Run, runCommand } from '../engine/run.ts';
import type { Api } from '../kube/api.ts';
import { CONTROL_PLANE_ROLE } from '../kube/objects.ts';
import { failoverAdminClient } from '../state/admin.ts';
import { readExistingNode } from '../state/existing-node.observe.ts';
import { allowCode } from '../support/errors.ts';
import { callerOf } from './api-retry.ts';
import { type ProgressListener, coordinate } from './coordinator/coordinator.ts';
import { withRolloutLease } from './coordinator/lease.ts';
import { catchUp, rollOut } from './coordinator/stages.ts';
import { isBack, updateOf } from './node-labels.ts';
import { listNodes, nameOf } from './nodes.observe.ts';
import { canCoordinate } from './plan/task.ts';
import { type Rollout, readRollout, withoutPastTask } from './record.ts';
import { type RolloutResult, requireDone, summaryOf } from './result.ts';

/** Updates the nodes that a finished rollout left behind and that are back, or finishes one that was handed over. */
export function rolloutCatchUp(context: Context, progress?: ProgressListener): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    const api = await failoverAdminClient(run);
    const { rollout: seen } = (await callerOf(run, api)(readRollout)) ?? {};
    if (!seen || !isForDaemons(seen) || (seen.phase === 'running' && (await isForAnother(run, api))))
      return { nodes: [] };
    // If the Lease is taken, another control plane is doing this.
    const ending = await withRolloutLease(run, { api, pace: seen.pace, waitMs: 0 }, async (holder) => {
      const { rollout } = (await holder.call(readRollout)) ?? {};
      if (!rollout || !isForDaemons(rollout)) return undefined;
      if (rollout.phase === 'running') return coordinate(holder, rollout, { stages: rollOut, progress });
      return coordinate(holder, withoutPastTask(rollout), {
        stages: (own) => catchUp(own, own.plan.all.filter(isBack)),
        progress,
      });
    }).catch(allowCode('ROLLOUT_BUSY'));
    if (ending) requireDone(ending.rollout);
    return { rollout: ending && summaryOf(ending.rollout), nodes: ending?.nodes ?? [] };
  });
}

const isForDaemons = ({ phase, isHandedOver }: Rollout): boolean =>
  phase === 'done' || (phase === 'running' && !!isHandedOver);

/** Whether this host is the one to reboot, and another control plane can hold the lock and wait for it meanwhile. */
async function isForAnother(run: Run, api: Api): Promise<boolean> {
  const { nodeName } = await readExistingNode(run.host.target);
  const nodes = await callerOf(run, api)((_, signal) => listNodes(api, CONTROL_PLANE_ROLE, signal));
  const own = updateOf(nodes.find((node) => nameOf(node) === nodeName));
  return !!own && own.step !== 'apply' && nodes.some((node) => nameOf(node) !== nodeName && canCoordinate(node));
}
