import { applyObject } from '../../cluster/apply.ts';
import type { Config } from '../../config/config.ts';
import { describeChanges } from '../../engine/describe.ts';
import type { Change } from '../../engine/resource.ts';
import { turnOf } from '../../rollout/marks.ts';
import { type Rollout, rolloutReaders } from '../../rollout/record.ts';
import { type Context, recordChanges, runCommand } from '../../run/run.ts';
import { adminClient } from '../../state/admin.ts';
import { NodebootError } from '../../support/errors.ts';
import { withDeadline } from '../../support/waiting.ts';
import { type Confirm, requireConsent } from '../confirm.ts';
import { type InCharge, type Progress, coordinate, inCharge, updateRollout } from './coordinate.ts';
import { LEASE_MS } from './lease.ts';
import type { Plan } from './plan.ts';
import { type Proposal, proposeRollout } from './propose.ts';
import { isBare, paceOf, requestOf, specOf } from './request.ts';
import { type RolloutResult, requireDone, summaryOf } from './result.ts';
import { alteredMaps, targetOfMap } from './settings.ts';
import { rollOut } from './stages.ts';
import { isDue } from './standing.ts';

export interface RolloutOptions {
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
  /** Is given the plan, before the question and before any change. */
  planned?: (plan: RolloutResult) => void;
  /** Asked before anything changes, unless the config says `assumeYes`. */
  confirm?: Confirm;
  progress?: Progress;
}

/** Takes a new version or new settings to every node, or finishes the rollout that was cut short. */
export function rollout(config: Config, context: Context, options: RolloutOptions = {}): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    const result: RolloutResult = Object.assign(run.result, { nodes: [] });
    const api = await adminClient(run, options.kubeconfig);
    const proposal = await withDeadline(run.signal, paceOf(config).timeoutMs, (signal) =>
      proposeRollout({ ...run, signal }, api, config, !options.kubeconfig),
    );
    const { plan, previous } = proposal;
    const [isResumed, changes] = [plan.rollout.id === previous?.id, changesOf(plan)];
    result.nodes = plan.selected.map(({ standing }) => standing);
    if (!isResumed && changes.length === 0 && !leavesBehind(config, proposal)) return result;

    result.rollout = { ...summaryOf(plan.rollout), phase: isResumed ? 'paused' : 'planned' };
    result.diff = describeChanges(changes.filter(({ diff }) => diff));
    options.planned?.(result);
    if (specOf(config).dryRun) return (recordChanges(run, changes), result);
    const question = isResumed ? 'Go on with this rollout?' : 'Roll this out?';
    if (!config.documents.NodebootConfiguration?.assumeYes)
      await requireConsent(options.confirm, question, 'The rollout', '--yes');

    const waits = { timeoutMs: plan.rollout.pace.timeoutMs, patienceMs: LEASE_MS + 5000 };
    const ending = await inCharge(run, api, waits, async (charge) => {
      await begin(charge, proposal);
      result.changed = true;
      return coordinate(charge, plan.rollout, rollOut, options.progress);
    });
    Object.assign(result, { rollout: summaryOf(ending.rollout), nodes: ending.nodes });
    requireDone(ending.rollout);
    return result;
  });
}

function changesOf({ rollout: { change }, stored, selected }: Plan): Change[] {
  return [
    ...selected.flatMap(({ standing }) =>
      isDue(standing) ? { action: 'update', target: `node/${standing.name}` } : [],
    ),
    ...alteredMaps(change, stored).map(({ map, before, after }) => ({
      action: 'update',
      target: targetOfMap(map),
      diff: { before, after },
    })),
  ];
}

/** Whether a node is out of reach, and not yet marked to catch up with this very change. */
function leavesBehind(config: Config, { plan: { selected }, previous }: Proposal): boolean {
  const isRepeated = previous?.phase === 'done' && (isBare(config) || previous.request === requestOf(config));
  return selected.some(({ node, standing }) => standing.state === 'behind' && !(isRepeated && turnOf(node)));
}

/** Puts the rollout into the record, provided that this is still as it was when the plan was made. */
async function begin(run: InCharge, { plan: { rollout: wanted, all }, previous }: Proposal): Promise<void> {
  const isSame = (current: Rollout | undefined): boolean =>
    current?.id === previous?.id && current?.phase === previous?.phase;
  const requireSame = (current: Rollout | undefined): void => {
    if (isSame(current) || (current?.id === wanted.id && current.phase === 'running')) return;
    throw new NodebootError(
      'ROLLOUT_BUSY',
      'Another nodeboot has begun or ended a rollout meanwhile',
      'Run the command again.',
    );
  };
  await updateRollout(run.call, (current) => void requireSame(current));
  // Whoever was ending the last one, or letting its nodes catch up, was killed.
  if (previous && previous.id !== wanted.id && all.some((node) => turnOf(node)?.step))
    await coordinate(run, { ...previous, phase: 'aborted' }, () => Promise.resolve());
  for (const object of rolloutReaders()) await run.call((api, signal) => applyObject(api, object, { ...run, signal }));
  await updateRollout(run.call, (current) => (requireSame(current), wanted));
}
