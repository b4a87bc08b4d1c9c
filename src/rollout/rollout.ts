import type { Config } from '../config/config.ts';
import { type Context, runCommand } from '../engine/run.ts';
import { checkedPlan, rolloutOfConfig, withPlanner } from './plan/checked-plan.ts';
import { isBare } from './plan/options.ts';
import type { RolloutResult } from './result.ts';
import { type RolloutOptions, startRollouts } from './start.ts';
import { undo } from './undo.ts';

/** Takes a new version or new settings to every node, or finishes the rollout that was cut short. */
export function rollout(config: Config, context: Context, options: RolloutOptions = {}): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    const plan = await withPlanner(run, config, options.kubeconfig, async (planner, cluster) => {
      const { phase, author } = cluster.previous ?? {};
      const resumesUndo = phase === 'running' && author?.undoTo !== undefined && isBare(config);
      return resumesUndo ? undefined : checkedPlan(planner, rolloutOfConfig(planner, cluster), cluster);
    });
    if (!plan) return undo(run, config, options);
    const question = plan.rollout.id === plan.previous?.id ? 'Go on with this rollout?' : 'Roll this out?';
    return startRollouts(run, config, options, { plans: [plan], question });
  });
}
