// From a plan to the end of its rollout.
import type { Api } from '../kube/api.ts';
import { applyObject } from '../kube/objects.apply.ts';
import type { Config } from '../config/config.ts';
import { describeChanges } from '../engine/describe.ts';
import type { Change } from '../engine/resource.ts';
import { recordRevision } from '../cluster/revisions.ts';
import { updateOf } from './node-labels.ts';
import { type Rollout, rolloutReaders } from './record.ts';
import { LEASE_MS } from '../cluster/lease.ts';
import { type Run, recordChanges } from '../engine/run.ts';
import { lastByKey } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { withDeadline } from '../support/waiting.ts';
import { type Confirm, requireConsent } from '../engine/confirm.ts';
import { type LeaseHolder, type Progress, coordinate, inCharge, updateRollout } from './coordinator/coordinator.ts';
import type { Plan } from './plan/plan.observe.ts';
import type { Proposal } from './plan/checked-plan.ts';
import { isBare, paceOf, requestOf, specOf } from './plan/options.ts';
import { type RolloutResult, requireDone, summaryOf } from './result.ts';
import { alteredMaps, targetOfMap } from './stored-settings.ts';
import { rollOut } from './coordinator/stages.ts';
import { isDue } from './progress.ts';

export interface RolloutOptions {
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
  /** Is given the plan, before the question and before any change. */
  planned?: (plan: RolloutResult) => void;
  /** Asked before anything changes, unless the config says `assumeYes`. */
  confirm?: Confirm;
  progress?: Progress;
}

export const resultOf = ({ result }: Run): RolloutResult => Object.assign(result, { nodes: [], ...result });

/** A rollout has no deadline as a whole, but its planning has. */
export const whilePlanning = <T>(run: Run, config: Config, work: (run: Run) => Promise<T>): Promise<T> =>
  withDeadline(run.signal, paceOf(config).timeoutMs, (signal) => work({ ...run, signal }));

/** Shows the plans of rollouts that are to follow each other, and asks once. False for a dry run, or if there is nothing to do. */
export async function agreeOn(
  run: Run,
  config: Config,
  proposals: Proposal[],
  { planned, confirm, question }: RolloutOptions & { question: string },
): Promise<boolean> {
  const result = resultOf(run);
  result.nodes = proposals[0]!.plan.selected.map(({ standing }) => standing);
  const isResumed = ({ plan, previous }: Proposal): boolean => plan.rollout.id === previous?.id;
  const due = proposals.filter(
    (item) => item.previous?.phase === 'running' || changesOf(item.plan).length > 0 || leavesBehind(config, item),
  );
  if (due.length === 0) return false;

  const plans = due.map((item) => ({
    rollout: { ...summaryOf(item.plan.rollout), phase: isResumed(item) ? ('paused' as const) : ('planned' as const) },
    nodes: item.plan.selected.map(({ standing }) => standing),
    diff: describeChanges(changesOf(item.plan).filter(({ diff }) => diff)),
  }));
  Object.assign(result, plans[0], plans[1] && { next: plans[1] });
  for (const plan of plans) planned?.({ ...result, ...plan });
  const changes = lastByKey(
    due.flatMap(({ plan }) => changesOf(plan)),
    ({ target }) => target,
  );
  if (specOf(config).dryRun) return (recordChanges(run, changes), false);
  if (!config.documents.NodebootConfiguration?.assumeYes)
    await requireConsent(confirm, question, 'The rollout', '--yes');
  delete result.next;
  return true;
}

/** Throws unless the rollout comes to its end. */
export async function carryOut(
  run: Run,
  api: Api,
  proposal: Proposal,
  { kubeconfig, progress }: RolloutOptions,
): Promise<void> {
  const waits = { timeoutMs: proposal.plan.rollout.pace.timeoutMs, waitMs: LEASE_MS + 5000 };
  const ending = await inCharge(run, api, waits, async (charge) => {
    const rollout = await begin(charge, proposal);
    run.result.changed = true;
    return coordinate({ ...charge, kubeconfig }, rollout, rollOut, progress);
  });
  Object.assign(run.result, { rollout: summaryOf(ending.rollout), nodes: ending.nodes });
  requireDone(ending.rollout);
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
  return selected.some(({ node, standing }) => standing.state === 'behind' && !(isRepeated && updateOf(node)));
}

/** Puts the rollout into the record, provided that this is still as it was when the plan was made. */
async function begin(run: LeaseHolder, { plan: { rollout: wanted, all }, previous }: Proposal): Promise<Rollout> {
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
  if (previous && previous.id !== wanted.id && all.some((node) => updateOf(node)?.step))
    await coordinate(run, { ...previous, phase: 'aborted' }, () => Promise.resolve());
  for (const object of rolloutReaders()) await run.call((api, signal) => applyObject(api, object, { ...run, signal }));
  const revision = wanted.revision ?? (await run.call((api, signal) => recordRevision(api, { ...run, signal })));
  await updateRollout(run.call, (current) => (requireSame(current), { ...wanted, revision }));
  return { ...wanted, revision };
}
