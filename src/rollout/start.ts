// From a checked plan to the end of its rollout.
import { isDeepStrictEqual } from 'node:util';
import { LEASE_MS } from '../cluster/lease.apply.ts';
import { recordRevision } from '../cluster/revisions.ts';
import type { Config } from '../config/config.ts';
import { commandMode } from '../config/mode.ts';
import { type Action, perform } from '../engine/actions.ts';
import { type Confirm, requireConsent } from '../engine/confirm.ts';
import { describeChanges } from '../engine/describe.ts';
import type { Change } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { applyObject } from '../kube/objects.apply.ts';
import { CLUSTER_SETTINGS } from '../manifests/config-maps.render.ts';
import { failoverAdminClient } from '../state/admin.ts';
import { lastByKey } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { objectName } from '../support/object.ts';
import type { LeaseHolder } from './coordinator/context.ts';
import { type ProgressListener, coordinate } from './coordinator/coordinator.ts';
import { withRolloutLease } from './coordinator/lease.ts';
import { rollOut } from './coordinator/stages.ts';
import { updateRecord, write } from './coordinator/write.apply.ts';
import { updateOf } from './node-labels.ts';
import { isBare } from './plan/options.ts';
import type { Plan } from './plan/plan.observe.ts';
import { type RolloutNode, isDue } from './progress.ts';
import { ROLLOUT_TARGET, type Rollout, readRollout, rolloutReaders } from './record.ts';
import { type RolloutResult, requireAllReached, requireDone, summaryOf } from './result.ts';
import { alteredMaps } from './stored-settings.ts';

export interface RolloutOptions {
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
  /** Is given the plan, before the question and before any change. */
  planned?: (plan: RolloutResult) => void;
  /** Asked before anything changes, unless the config says `assumeYes`. */
  confirm?: Confirm;
  progress?: ProgressListener;
}

interface Rollouts {
  /** One plan, or two of rollouts that follow each other. */
  plans: Plan[];
  question: string;
  /** Plans the second rollout anew, once the first is done. */
  replan?: () => Promise<Plan>;
}

/** Shows the plans, asks once, and carries them out. Throws unless every rollout comes to its end. */
export async function startRollouts(
  run: Run,
  config: Config,
  options: RolloutOptions,
  { plans, question, replan }: Rollouts,
): Promise<RolloutResult> {
  const result: RolloutResult = Object.assign(run.result, { nodes: progressIn(plans[0]!) });
  const due = plans.filter(
    (plan) =>
      plan.previous?.phase === 'running' ||
      plan.previous?.id === plan.rollout.id ||
      changesOf(plan).length > 0 ||
      leavesBehind(config, plan),
  );
  const mode = commandMode(config, 'rollout');
  const reportLeftOut = (): void => requireAllReached(run, plans[0]!.rollout, result.nodes);
  if (due.length === 0) {
    await perform(run, mode, [
      { action: 'check', target: 'nodes', hidden: true, perform: () => Promise.resolve(reportLeftOut()) },
    ]);
    return result;
  }

  const shown = due.map(describePlan);
  Object.assign(result, shown[0], shown[1] && { next: shown[1] });
  for (const plan of shown) options.planned?.({ ...result, ...plan });
  const action: Action = {
    action: 'start',
    target: ROLLOUT_TARGET,
    steps: lastByKey(due.flatMap(changesOf), ({ target }) => target),
    async perform() {
      if (!config.documents.NodebootConfiguration?.assumeYes)
        await requireConsent(options.confirm, question, 'The rollout', '--yes');
      delete result.next;
      await carryOut(run, plans[0]!, options);
      if (plans[1] && replan) await carryOut(run, await replan(), options);
      reportLeftOut();
    },
  };
  await perform(run, mode, [action]);
  return result;
}

const progressIn = ({ selected }: Plan): RolloutNode[] => selected.map(({ progress }) => progress);

function describePlan(plan: Plan): NonNullable<RolloutResult['next']> {
  const phase = plan.rollout.id === plan.previous?.id ? 'paused' : 'planned';
  const diff = describeChanges(
    changesOf(plan).filter((change) => change.diff ?? plan.addons?.changes.includes(change)),
  );
  return { rollout: { ...summaryOf(plan.rollout), phase }, nodes: progressIn(plan), diff };
}

function changesOf(plan: Plan): Change[] {
  const nodes = progressIn(plan).filter(isDue);
  const { addons } = plan.rollout.change;
  const maps = alteredMaps(plan.rollout.change, plan.stored);
  return [
    ...nodes.map(({ name }) => ({ action: 'update', target: `node/${name}` })),
    ...maps.map(({ map, ...diff }) => ({ action: 'update', target: `ConfigMap/kube-system/${map.name}`, diff })),
    ...plan.clients.map(({ id }) => ({ action: 'update', target: id })),
    ...(plan.addons?.changes ?? []),
    ...(addons && !isDeepStrictEqual(addons.ids, plan.stored.addons ?? {})
      ? [{ action: 'update', target: CLUSTER_SETTINGS }]
      : []),
  ];
}

/** Whether a node is out of reach, and not yet labelled to catch up with this very change. */
function leavesBehind(config: Config, { rollout, selected, previous }: Plan): boolean {
  if (rollout.task) return false;
  const isRepeated = previous?.phase === 'done' && (isBare(config) || previous.request === rollout.request);
  return selected.some(({ node, progress }) => progress.state === 'behind' && !(isRepeated && updateOf(node)));
}

/** Throws unless the rollout comes to its end. */
export async function carryOut(
  run: Run,
  plan: Plan,
  { kubeconfig, progress }: RolloutOptions,
  stages = rollOut,
): Promise<void> {
  const lease = { api: await failoverAdminClient(run, kubeconfig), pace: plan.rollout.pace, waitMs: LEASE_MS + 5000 };
  const { rollout, nodes } = await withRolloutLease(run, lease, async (holder) => {
    const begun = await begin(holder, plan);
    // A rollout of reboots where they are required may find none.
    if (begun.task?.reboot !== 'if-required') run.result.changed = true;
    return coordinate({ ...holder, kubeconfig }, begun, { stages, progress });
  });
  Object.assign(run.result, { rollout: summaryOf(rollout), nodes });
  requireDone(rollout);
}

/** Puts the rollout into the record, provided that the record is still as it was when the plan was made. */
async function begin(run: LeaseHolder, { rollout: wanted, all, previous, newSet, addons }: Plan): Promise<Rollout> {
  const requireSame = (current: Rollout | undefined): void => {
    const isSame = current?.id === previous?.id && current?.phase === previous?.phase;
    if (isSame || (current?.id === wanted.id && current.phase === 'running')) return;
    const message = 'Another nodeboot has begun or ended a rollout meanwhile';
    throw new NodebootError('ROLLOUT_BUSY', message, 'Run the command again.');
  };
  requireSame((await run.call(readRollout))?.rollout);
  // The process that was ending the last rollout, or letting its nodes catch up, was killed.
  if (previous && previous.id !== wanted.id && all.some((node) => updateOf(node)?.step))
    await coordinate(run, { ...previous, phase: 'aborted' });
  for (const object of rolloutReaders())
    await write(run, 'apply', objectName(object), (api, signal) => applyObject(api, object, { ...run, signal }));
  const revision =
    wanted.revision ??
    (await write(run, 'record', 'revision', (api, signal) => recordRevision(api, { ...run, signal })));
  if (newSet) await (await import('./coordinator/file-sets.apply.ts')).storeFileSet(run, newSet);
  if (addons) {
    const { storeCopies } = await import('../addons/copies.apply.ts');
    await write(run, 'store', 'add-ons', (api, signal) => storeCopies(api, addons.copies, { ...run, signal }));
  }
  await updateRecord(run, (current) => (requireSame(current), { ...wanted, revision }));
  return { ...wanted, revision };
}
