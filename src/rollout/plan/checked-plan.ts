// The rollout that a command stands for, planned and checked. Nothing here changes anything.
import { randomBytes } from 'node:crypto';
import type { Api } from '../../kube/api.ts';
import type { Node } from '../../kube/objects.ts';
import type { Author } from '../../kube/revision.ts';
import { type Config, filesOf } from '../../config/config.ts';
import { argOf } from '../../manifests/cluster.ts';
import { checkOlderReader } from '../../upgrade/skew.ts';
import { clusterOfStored } from '../../control-plane/existing.observe.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import { readHistory } from '../../cluster/revisions.ts';
import { type Change, kubeletVersionAfter } from '../../upgrade/settings-change.ts';
import { updateOf } from '../node-labels.ts';
import { type Rollout, readRollout } from '../record.ts';
import { type Result, type Run, resultOfFailure } from '../../engine/run.ts';
import { readExistingNode } from '../../state/existing-node.observe.ts';
import { lastByKey } from '../../support/data.ts';
import { formatTime } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import type { Finding } from '../../support/findings.ts';
import { retry } from '../../support/waiting.ts';
import { checkNodes, checkVersion } from './checks.ts';
import { checkControlPlane } from '../node/change-node.ts';
import { listAsAdministrator } from '../nodes.observe.ts';
import { planDrains } from './drains.observe.ts';
import { type Plan, planRollout } from './plan.observe.ts';
import { type Spec, changeOfConfig, isBare, paceOf, requestOf, specOf } from './options.ts';
import { type Settings, readSettings } from '../stored-settings.ts';
import { isDue } from '../progress.ts';

export interface Proposal {
  plan: Plan;
  /** What the record holds now. It is the plan's own rollout if that is to be resumed. */
  previous?: Rollout;
}

/** What a plan is made from. */
export interface Survey {
  all: Node[];
  stored: Settings;
  previous?: Rollout;
}

export async function surveyCluster(run: Run, api: Api): Promise<Survey> {
  const all = await retry(run, () => listAsAdministrator(api, run.signal));
  const stored = await readSettings(api, run);
  const found = await retry(run, () => readRollout(api, run.signal));
  return { all, stored, previous: found?.rollout };
}

/** The rollout that a config asks for, or the one under way that it resumes. */
export function rolloutOfConfig(run: Run, config: Config, { all, stored, previous }: Survey): Rollout {
  if (previous?.phase === 'running') {
    if (!isBare(config) && previous.request !== requestOf(config)) throw underWay(previous);
    return resumed(previous, config);
  }
  const change = withOwedVersion(changeOfConfig(config, stored, run.reporter), previous, stored, all);
  const rollout = newRollout(run, config, change, { command: 'rollout', files: filesOf(config) });
  return { ...rollout, selector: specOf(config).selector };
}

export const resumed = (rollout: Rollout, config: Config): Rollout => ({
  ...rollout,
  pace: paceOf(config, rollout.pace),
});

export const newRollout = ({ host }: Run, config: Config, change: Change, author: Author): Rollout => ({
  version: 1,
  id: randomBytes(4).toString('hex'),
  request: author.request ?? requestOf(config),
  phase: 'running',
  startedAt: formatTime(Date.now()),
  change,
  pace: paceOf(config),
  author: { ...author, host: host.system.hostname() },
});

export interface Circumstances {
  survey: Survey;
  spec: Spec;
  /** The cluster is this host's own. */
  isLocal: boolean;
}

export async function proposeRollout(
  run: Run,
  api: Api,
  wanted: Rollout,
  { survey, spec, isLocal }: Circumstances,
): Promise<Proposal> {
  const { all, stored, previous } = survey;
  const isResumed = wanted.id === previous?.id;
  const plan = await retry(run, () => planRollout(run, api, wanted, stored, all));
  const ofDrains = await retry(run, () => planDrains(api, plan, run.signal));
  if (!isResumed && wanted.selector && plan.selected.length === 0)
    throw new NodebootError('USAGE', `No node matches ${wanted.selector}`, "See 'kubectl get nodes --show-labels'.");

  // In the middle of a rollout, a node that is changing would fail the others.
  const ofStart = isResumed
    ? []
    : [...checkVersion(plan, spec), ...checkNodes(plan, previous), ...(await checkStoredForm(run, api, plan))];
  run.result.checks = ignoreFailures([...ofStart, ...ofDrains], wanted.pace.ignoredChecks);
  enforce(run.result.checks, run.reporter);
  if (isLocal && !isResumed && previous?.phase !== 'running') await checkThisHost(run, plan);
  return { plan, previous };
}

/** An API server reads what its successor has stored, and is not promised to read more. */
async function checkStoredForm(run: Run, api: Api, { rollout: { change } }: Plan): Promise<Finding[]> {
  const version = kubeletVersionAfter(change);
  if (!version) return [];
  const { revisions } = await retry(run, () => readHistory(api, run.signal));
  const { newestVersion = version, settings } = revisions.at(-1) ?? {};
  const floor = settings && argOf(clusterOfStored(settings.clusterConfig).apiServer, 'min-compatibility-version');
  return checkOlderReader(version, newestVersion, floor);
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
  const { result } = run;
  const add = (own: Result | undefined): void => {
    result.checks = lastByKey([...(result.checks ?? []), ...(own?.checks ?? [])], ({ message }) => message);
  };
  try {
    add(await checkControlPlane(run, rollout));
  } catch (error) {
    add(resultOfFailure(error));
    throw error;
  }
}

/** Nodes that have yet to catch up with the last rollout's version get it from the one that takes its place. */
function withOwedVersion(change: Change, previous: Rollout | undefined, stored: Settings, all: Node[]): Change {
  const version = previous?.phase === 'done' && !previous.selector ? previous.change.kubernetesVersion : undefined;
  const isOwed = version === stored.cluster.kubernetesVersion && all.some((node) => updateOf(node)?.isBehind);
  return { ...change, kubernetesVersion: change.kubernetesVersion ?? (isOwed ? version : undefined) };
}
