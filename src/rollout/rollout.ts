import type { Config } from '../config/config.ts';
import { type Context, runCommand } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { type RolloutOptions, agreeOn, carryOut, resultOf, whilePlanning } from './start.ts';
import { proposeRollout, rolloutOfConfig, surveyCluster } from './plan/checked-plan.ts';
import { isBare, specOf } from './plan/options.ts';
import type { RolloutResult } from './result.ts';
import { undo } from './undo.ts';

/** Takes a new version or new settings to every node, or finishes the rollout that was cut short. */
export function rollout(config: Config, context: Context, options: RolloutOptions = {}): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    const api = await adminClient(run, options.kubeconfig);
    const survey = await whilePlanning(run, config, (planning) => surveyCluster(planning, api));
    const { phase, author } = survey.previous ?? {};
    if (phase === 'running' && author?.undoTo !== undefined && isBare(config)) return undo(run, config, options);
    const wanted = rolloutOfConfig(run, config, survey);
    const circumstances = { survey, spec: specOf(config), isLocal: !options.kubeconfig };
    const proposal = await whilePlanning(run, config, (planning) =>
      proposeRollout(planning, api, wanted, circumstances),
    );
    const question = wanted.id === survey.previous?.id ? 'Go on with this rollout?' : 'Roll this out?';
    if (await agreeOn(run, config, [proposal], { ...options, question })) await carryOut(run, api, proposal, options);
    return resultOf(run);
  });
}
