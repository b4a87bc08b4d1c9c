import type { Api } from '../kube/api.ts';
import type { Revision } from '../kube/revision.ts';
import type { Config } from '../config/config.ts';
import { SKEW_CHECK, checkStep } from '../upgrade/skew.ts';
import { isOlder } from '../manifests/version-label.ts';
import type { Change } from '../upgrade/settings-change.ts';
import { minorOf } from '../kubelet/version.ts';
import { clusterOfStored } from '../control-plane/existing.observe.ts';
import { readComponents } from '../upgrade/cluster.observe.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import { readHistory } from '../cluster/revisions.ts';
import { announcementOf } from './node-labels.ts';
import type { Rollout } from './record.ts';
import { type Context, type Run, runCommand } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { silentReporter } from '../support/reporter.ts';
import { retry } from '../support/waiting.ts';
import { checkNodes } from './plan/checks.ts';
import { type RolloutOptions, agreeOn, carryOut, resultOf, whilePlanning } from './start.ts';
import { checkControlPlane } from './node/change-node.ts';
import { planRollout } from './plan/plan.observe.ts';
import { type Proposal, type Survey, newRollout, proposeRollout, resumed, surveyCluster } from './plan/checked-plan.ts';
import { specOf } from './plan/options.ts';
import type { RolloutResult } from './result.ts';
import { kubeletVersionOf } from './progress.ts';
import { chooseRevision, patchesTo } from './plan/undo-target.ts';

/** Takes every node back to an earlier revision of the cluster's version and settings. etcd keeps its version and its data. */
export const rolloutUndo = (config: Config, context: Context, options: RolloutOptions = {}): Promise<RolloutResult> =>
  runCommand(context, Infinity, (run) => undo(run, config, options));

/**
 * No kubelet may be newer than an API server. So an older minor version takes two rollouts: of the kubelets, and then of
 * the control planes. Each is planned from the cluster as it is, so a run that was cut short goes on where it stopped.
 */
export async function undo(run: Run, config: Config, options: RolloutOptions): Promise<RolloutResult> {
  const api = await adminClient(run, options.kubeconfig);
  const spec = specOf(config);
  const propose = (planning: Run, survey: Survey, rollout: Rollout): Promise<Proposal> =>
    proposeRollout(planning, api, rollout, { survey, spec, isLocal: !options.kubeconfig });

  const { target, proposals } = await whilePlanning(run, config, async (planning) => {
    const survey = await surveyCluster(planning, api);
    const { revisions } = await retry(planning, () => readHistory(api, planning.signal));
    const revision = chooseRevision(revisions, survey, spec.to);
    const [first, second] = await rolloutsTo(planning, api, config, revision, survey);
    const all = [await propose(planning, survey, first!)];
    if (second) all.push(await foresee(planning, api, second, all[0]!, !options.kubeconfig));
    return { target: revision, proposals: all };
  });
  const question = `Take the cluster back to revision ${target.number} of ${target.createdAt}?`;
  if (!(await agreeOn(run, config, proposals, { ...options, question }))) return resultOf(run);

  await carryOut(run, api, proposals[0]!, options);
  if (proposals.length === 1) return resultOf(run);
  const second = await whilePlanning(run, config, async (planning) => {
    const survey = await surveyCluster(planning, api);
    const quiet = { ...planning, reporter: silentReporter };
    const rollout = (await rolloutsTo(quiet, api, config, target, survey)).at(-1)!;
    return propose(planning, survey, { ...rollout, pace: proposals[0]!.plan.rollout.pace });
  });
  await carryOut(run, api, second, options);
  return resultOf(run);
}

async function rolloutsTo(run: Run, api: Api, config: Config, target: Revision, survey: Survey): Promise<Rollout[]> {
  const { all, stored, previous } = survey;
  const author = { command: 'rollout undo', request: `undo to ${target.number}`, undoTo: target.number };
  const rolloutOf = (change: Change): Rollout => newRollout(run, config, change, author);
  const { kubelet, cluster } = patchesTo(target, stored, run.reporter);
  const version = clusterOfStored(target.settings.clusterConfig).kubernetesVersion;
  const paused = previous?.phase === 'running' && previous.request === author.request && resumed(previous, config);
  if (paused && !paused.change.kubeletVersion) return [paused];

  if (paused || all.some((node) => minorOf(kubeletVersionOf(node)) > minorOf(version)))
    return [
      paused || rolloutOf({ kubeletVersion: version, kubelet }),
      rolloutOf({ kubernetesVersion: version, cluster }),
    ];
  const apiServers = (await retry(run, () => readComponents(api, run.signal)))['kube-apiserver'];
  const isOtherVersion =
    [stored.cluster.kubernetesVersion, ...apiServers.map((server) => server.version)].some(
      (other) => other !== version,
    ) || all.some((node) => announcementOf(node)?.installs && isOlder(version, kubeletVersionOf(node)));
  return [rolloutOf({ kubernetesVersion: isOtherVersion ? version : undefined, kubelet, cluster })];
}

/** The plan and the checks of the control planes' rollout, as they will be once the kubelets' is done. */
async function foresee(
  run: Run,
  api: Api,
  rollout: Rollout,
  { plan: first, previous }: Proposal,
  isLocal: boolean,
): Promise<Proposal> {
  const { kubeletVersion } = first.rollout.change;
  const lowered = first.all.map((node) =>
    announcementOf(node)?.installs ? { ...node, status: { ...node.status, nodeInfo: { kubeletVersion } } } : node,
  );
  const plan = await retry(run, () => planRollout(run, api, rollout, first.stored, lowered));
  const findings = [...checkStep([first.stored.cluster.kubernetesVersion], kubeletVersion!), ...checkNodes(plan)];
  enforce(ignoreFailures(findings, rollout.pace.ignoredChecks), run.reporter);
  if (isLocal && previous?.phase !== 'running') {
    const pace = { ...rollout.pace, ignoredChecks: [...rollout.pace.ignoredChecks, SKEW_CHECK] };
    await checkControlPlane({ ...run, reporter: silentReporter }, { ...rollout, pace });
  }
  return { plan };
}
