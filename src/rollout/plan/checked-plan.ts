// The rollout that a command stands for, planned and checked. Nothing here changes anything.
import { randomBytes } from 'node:crypto';
import type { Copy } from '../../addons/copies.ts';
import type { SealedSet } from '../../cluster/file-sets.ts';
import { readHistory } from '../../cluster/revisions.ts';
import { type Config, filesOf } from '../../config/config.ts';
import { splitFilePair } from '../../config/values.ts';
import { clusterOfStored } from '../../control-plane/existing.observe.ts';
import { type Result, type Run, resultOfFailure } from '../../engine/run.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import type { Author } from '../../kube/revision.ts';
import { argOf } from '../../manifests/cluster.ts';
import { failoverAdminClient } from '../../state/admin.ts';
import { readExistingNode } from '../../state/existing-node.observe.ts';
import { digestOf } from '../../state/record.ts';
import { lastByKey } from '../../support/data.ts';
import { formatTime } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import type { Finding } from '../../support/findings.ts';
import { retry, withDeadline } from '../../support/waiting.ts';
import { type SettingsChange, kubeletVersionAfter } from '../../upgrade/settings-change.ts';
import { checkOlderReader } from '../../upgrade/skew.ts';
import { checkControlPlane } from '../node/change-node.ts';
import { updateOf } from '../node-labels.ts';
import { listAsAdministrator } from '../nodes.observe.ts';
import { isDue } from '../progress.ts';
import { type Rollout, readRollout, withoutPastTask } from '../record.ts';
import { readSettings } from '../stored-settings.ts';
import { addonsOfConfig, tryAddons } from './addons.ts';
import { checkBalancer } from './balancer.observe.ts';
import { checkNodes, checkVersion } from './checks.ts';
import { planDrains } from './drains.observe.ts';
import { planFiles } from './files.observe.ts';
import { checkHardening } from './hardening.ts';
import { changeOfConfig, checkUse, isBare, paceOf, requestOf, specOf } from './options.ts';
import { type ClusterState, type Plan, type Planner, planRollout } from './plan.observe.ts';
import { checkTask, findOwnNode, isStoppedReboot, taskOf } from './task.ts';

/** Reads the cluster for `work`. A rollout has no overall deadline, but its planning has. */
export async function withPlanner<T>(
  run: Run,
  config: Config,
  kubeconfig: string | undefined,
  work: (planner: Planner, cluster: ClusterState) => Promise<T>,
): Promise<T> {
  const api = await failoverAdminClient(run, kubeconfig);
  return withDeadline(run.signal, paceOf(config).timeoutMs, async (signal) => {
    const planner = { ...run, signal, api, config, isLocal: !kubeconfig, kubeconfig };
    const all = await retry(planner, () => listAsAdministrator(api, signal));
    const stored = await readSettings(api, planner);
    const found = await retry(planner, () => readRollout(api, signal));
    return work(planner, { all, stored, previous: found?.rollout });
  });
}

/** The plan of the rollout that the config asks for, or of the unfinished one that it resumes. */
export async function planOfConfig(run: Planner, cluster: ClusterState): Promise<Plan> {
  const { config, reporter } = run;
  const { all, stored, previous } = cluster;
  checkUse(config, reporter);
  const isRunning = previous?.phase === 'running';
  if (isRunning && previous.task?.rotate) throw underWay(previous);
  if (isRunning && (isBare(config) || previous.request === requestOf(config)))
    return checkedPlan(run, resumed(previous, config), cluster);
  if (isRunning && !previous.change.files && !previous.change.addons) throw underWay(previous);
  if (previous?.request === requestOf(config) && isStoppedReboot(previous, all)) {
    const { failure, isHandedOver, ...stopped } = previous;
    return checkedPlan(run, resumed({ ...stopped, phase: 'running' }, config), cluster);
  }

  const { selector, files: pairs = [] } = specOf(config);
  const owedVersion = owedVersionOf(cluster);
  const task = taskOf(config);
  const asked = task ? {} : changeOfConfig(config, stored, reporter);
  const { files, newSet } = (await planFiles(run, asked, stored)) ?? {};
  const { change: addons, copies } = (await addonsOfConfig(run, cluster)) ?? {};
  // The same options may name other contents, which are another rollout and another revision.
  const request = addons
    ? digestOf([requestOf(config), files?.id, addons.ids])
    : files && digestOf([requestOf(config), files.id]);
  if (isRunning && previous.request !== request) throw underWay(previous);
  if (isRunning) return checkedPlan(run, resumed(previous, config), cluster);
  const change = task
    ? { addons }
    : { ...asked, files, addons, kubernetesVersion: asked.kubernetesVersion ?? owedVersion };
  const command = ['rollout', task?.restart && 'restart', task?.reboot && 'reboot'].filter(Boolean).join(' ');
  const author = {
    command,
    request,
    files: [
      ...filesOf(config),
      ...pairs.map((pair) => splitFilePair(pair).source),
      ...(config.documents.NodebootConfiguration?.addons ?? []),
    ],
  };
  const rollout = { ...newRollout(run, change, author), selector, ...(task && { task, owedVersion }) };
  return checkedPlan(run, rollout, cluster, { newSet, copies });
}

export const resumed = (rollout: Rollout, config: Config): Rollout => ({
  ...rollout,
  pace: paceOf(config, rollout.pace),
});

export const newRollout = ({ host, config }: Planner, change: SettingsChange, author: Author): Rollout => ({
  version: 1,
  id: randomBytes(4).toString('hex'),
  request: author.request ?? requestOf(config),
  phase: 'running',
  startedAt: formatTime(Date.now()),
  change,
  pace: paceOf(config),
  author: { ...author, host: host.system.hostname() },
});

/** Throws if a check fails. */
export async function checkedPlan(
  run: Planner,
  wanted: Rollout,
  cluster: ClusterState,
  { newSet, copies }: { newSet?: SealedSet; copies?: Copy[] } = {},
): Promise<Plan> {
  const { api, config, isLocal } = run;
  const { previous } = cluster;
  const isResumed = wanted.id === previous?.id;
  const plan = await retry(run, () => planRollout(run, api, wanted, cluster));
  const ofDrains = await retry(run, () => planDrains(api, plan, run.signal));
  if (!isResumed && wanted.selector && plan.selected.length === 0)
    throw new NodebootError('USAGE', `No node matches ${wanted.selector}`, "See 'kubectl get nodes --show-labels'.");

  // In the middle of a rollout, a node that is changing would fail the others.
  const ofStart = isResumed
    ? []
    : [
        ...checkVersion(plan, specOf(config)),
        ...checkNodes(plan),
        ...checkBalancer(plan),
        ...checkHardening(plan),
        ...(await checkStoredForm(run, plan)),
        ...checkTask(plan, await findOwnNode(run.host.system, plan)),
      ];
  run.result.checks = ignoreFailures([...ofStart, ...ofDrains], wanted.pace.ignoredChecks);
  enforce(run.result.checks, run.reporter);
  if (isLocal && !isResumed && !wanted.task && previous?.phase !== 'running') await checkThisHost(run, plan, newSet);
  return { ...plan, newSet, addons: wanted.change.addons && (await tryAddons(run, wanted.change.addons, copies)) };
}

/** An API server can read what the next minor version has stored, and nothing newer. */
async function checkStoredForm(run: Planner, { rollout: { change } }: Plan): Promise<Finding[]> {
  const version = kubeletVersionAfter(change);
  if (!version) return [];
  const { revisions } = await retry(run, () => readHistory(run.api, run.signal));
  const { newestVersion = version, settings } = revisions.at(-1) ?? {};
  const minimum = settings && argOf(clusterOfStored(settings.clusterConfig).apiServer, 'min-compatibility-version');
  return checkOlderReader(version, newestVersion, minimum);
}

export const underWay = ({ id, startedAt, task }: Rollout): NodebootError =>
  new NodebootError(
    'ROLLOUT_BUSY',
    `Another rollout is not finished: ${id}, begun at ${startedAt}`,
    `Finish it with 'nodeboot ${task?.rotate ? `rotate ${task.rotate.what}` : 'rollout'}', or end it with 'nodeboot rollout abort'.`,
  );

/** The checks of `upgrade plan`, if the change comes to this control plane. */
async function checkThisHost(run: Run, { rollout, selected }: Plan, newSet?: SealedSet): Promise<void> {
  const { nodeName, role } = await readExistingNode(run.host.target);
  if (role !== 'control-plane' || !selected.some(({ progress }) => progress.name === nodeName && isDue(progress)))
    return;
  const { result } = run;
  const add = (own: Result | undefined): void => {
    result.checks = lastByKey([...(result.checks ?? []), ...(own?.checks ?? [])], ({ message }) => message);
  };
  try {
    add(await checkControlPlane(run, rollout, newSet));
  } catch (error) {
    add(resultOfFailure(error));
    throw error;
  }
}

/** Nodes that have yet to catch up with the last rollout's version get it from the one that takes its place. */
export function owedVersionOf({ previous, stored, all }: ClusterState): string | undefined {
  const { change, selector } = previous?.phase === 'done' ? withoutPastTask(previous) : {};
  const ofAddons = previous?.task?.addons && previous.owedVersion;
  const version = selector ? undefined : (ofAddons ?? change?.kubernetesVersion);
  const isOwed = version === stored.cluster.kubernetesVersion && all.some((node) => updateOf(node)?.isBehind);
  return isOwed ? version : undefined;
}
