import { randomBytes } from 'node:crypto';
import type { Api } from '../../cluster/api.ts';
import type { Node } from '../../cluster/objects.ts';
import type { Config } from '../../config/config.ts';
import { describeChanges } from '../../engine/describe.ts';
import { enforce, ignoreFailures } from '../../preflight/preflight.ts';
import type { Change } from '../../rollout/change.ts';
import { turnOf } from '../../rollout/marks.ts';
import { type Rollout, readRollout } from '../../rollout/record.ts';
import { type Context, type Run, recordChanges, resultOfFailure, runCommand } from '../../run/run.ts';
import { adminClient } from '../../state/admin.ts';
import { readExistingNode } from '../../state/existing-node.ts';
import { formatTime } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import { retry, withDeadline } from '../../support/waiting.ts';
import { type Confirm, requireConsent } from '../confirm.ts';
import { checkNodes, checkVersion } from './checks.ts';
import { type InCharge, type Progress, coordinate, inCharge, letNodesRead, updateRollout } from './coordinate.ts';
import { LEASE_MS } from './lease.ts';
import { checkControlPlane } from './node.ts';
import { listAsAdministrator } from './nodes.ts';
import { planDrains } from './plan-drains.ts';
import { type Plan, planRollout } from './plan.ts';
import { changeOfConfig, isBare, paceOf, requestOf, specOf } from './request.ts';
import { type RolloutResult, requireDone, summaryOf } from './result.ts';
import { type Settings, alteredMaps, readSettings, targetOfMap } from './settings.ts';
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
    const result = Object.assign<typeof run.result, Pick<RolloutResult, 'rollout' | 'nodes'>>(run.result, {
      nodes: [],
    });
    const api = await adminClient(run, options.kubeconfig);
    const { plan, previous } = await withDeadline(run.signal, paceOf(config).timeoutMs, (signal) =>
      makePlan({ ...run, signal }, api, config, options),
    );
    const isResumed = plan.rollout.id === previous?.id;
    const changes = changesOf(plan);
    result.nodes = plan.selected.map(({ standing }) => standing);
    if (!isResumed && changes.length === 0 && !leavesBehind(config, plan, previous)) return result;

    result.rollout = { ...summaryOf(plan.rollout), phase: isResumed ? 'paused' : 'planned' };
    result.diff = describeChanges(changes.filter(({ diff }) => diff));
    options.planned?.(result);
    if (specOf(config).dryRun) return (recordChanges(run, changes), result);
    if (!config.documents.NodebootConfiguration?.assumeYes)
      await requireConsent(
        options.confirm,
        isResumed ? 'Go on with this rollout?' : 'Roll this out?',
        'The rollout',
        '--yes',
      );

    const { timeoutMs } = plan.rollout.pace;
    const ending = await inCharge(run, api, { timeoutMs, patienceMs: LEASE_MS + 5000 }, async (charge) => {
      const begun = await begin(charge, plan, previous);
      return coordinate(charge, begun, rollOut, options.progress);
    });
    Object.assign(result, { rollout: summaryOf(ending.rollout), nodes: ending.nodes, changed: true });
    requireDone(ending.rollout);
    return result;
  });
}

async function makePlan(
  run: Run,
  api: Api,
  config: Config,
  { kubeconfig }: RolloutOptions,
): Promise<{ plan: Plan; previous?: Rollout }> {
  const all = await retry(run, () => listAsAdministrator(api, run.signal));
  const [stored, found] = [await readSettings(api, run), await retry(run, () => readRollout(api, run.signal))];
  const previous = found?.rollout;
  const isResumed = previous?.phase === 'running';
  if (isResumed && !isBare(config) && previous.request !== requestOf(config)) throw underWay(previous);
  const wanted: Rollout = isResumed
    ? { ...previous, pace: paceOf(config, previous.pace) }
    : {
        version: 1,
        id: randomBytes(4).toString('hex'),
        request: requestOf(config),
        phase: 'running',
        startedAt: formatTime(Date.now()),
        change: withOwedVersion(changeOfConfig(config, stored, run.reporter), previous, stored, all),
        selector: specOf(config).selector,
        pace: paceOf(config),
      };

  const plan = await retry(run, () => planRollout(run, api, wanted, stored, all));
  const ofDrains = await retry(run, () => planDrains(api, plan, run.signal));
  // In the middle of a rollout, a node that is changing would fail these.
  if (isResumed) return (enforce((run.result.checks = ofDrains), run.reporter), { plan, previous });
  if (wanted.selector && plan.selected.length === 0)
    throw new NodebootError('USAGE', `No node matches ${wanted.selector}`, "See 'kubectl get nodes --show-labels'.");
  const findings = [...checkVersion(plan, specOf(config)), ...checkNodes(plan, previous), ...ofDrains];
  enforce((run.result.checks = ignoreFailures(findings, wanted.pace.ignoredChecks)), run.reporter);
  if (!kubeconfig) await checkThisHost(run, plan);
  return { plan, previous };
}

const underWay = ({ id, startedAt }: Rollout): NodebootError =>
  new NodebootError(
    'ROLLOUT_BUSY',
    `Another rollout is not finished: ${id}, begun at ${startedAt}`,
    "Finish it with 'nodeboot rollout', or end it with 'nodeboot rollout abort'.",
  );

/** The checks of `upgrade plan`, if the change comes to this control plane. */
async function checkThisHost(run: Run, { rollout, selected }: Plan): Promise<void> {
  const { nodeName, role } = await readExistingNode(run.host.target);
  if (role !== 'control-plane' || !selected.some(({ standing }) => standing.name === nodeName && isDue(standing)))
    return;
  const add = (own?: { checks?: Run['result']['checks'] }): void => {
    const isNew = ({ message }: { message: string }): boolean =>
      !run.result.checks?.some((item) => item.message === message);
    run.result.checks?.push(...(own?.checks ?? []).filter(isNew));
  };
  await checkControlPlane(run, rollout).then(
    add,
    (error: Error) => (add(resultOfFailure(error)), Promise.reject(error)),
  );
}

function changesOf({ rollout: { change }, stored, selected }: Plan): Parameters<typeof describeChanges>[0] {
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
function leavesBehind(config: Config, { selected }: Plan, previous: Rollout | undefined): boolean {
  const isRepeated = previous?.phase === 'done' && (isBare(config) || previous.request === requestOf(config));
  return selected.some(({ node, standing }) => standing.state === 'behind' && !(isRepeated && turnOf(node)));
}

/** Nodes that have yet to catch up with the last rollout's version get it from the one that takes its place. */
function withOwedVersion(change: Change, previous: Rollout | undefined, stored: Settings, all: Node[]): Change {
  const version = previous?.phase === 'done' && !previous.selector ? previous.change.kubernetesVersion : undefined;
  const isOwed = version === stored.cluster.kubernetesVersion && all.some((node) => turnOf(node)?.isBehind);
  return { ...change, kubernetesVersion: change.kubernetesVersion ?? (isOwed ? version : undefined) };
}

/** Puts the rollout into the record, provided that this is still as it was when the plan was made. */
async function begin(run: InCharge, { rollout: wanted, all }: Plan, previous: Rollout | undefined): Promise<Rollout> {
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
  await letNodesRead(run);
  await updateRollout(run.call, (current) => (requireSame(current), wanted));
  return wanted;
}
