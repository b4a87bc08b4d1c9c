import { readHistory } from '../cluster/revisions.ts';
import { type Config, configOfLayers } from '../config/config.ts';
import { requireArgument } from '../config/options.ts';
import { clusterOfStored } from '../control-plane/existing.observe.ts';
import { type Context, type Run, runCommand } from '../engine/run.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import type { Revision } from '../kube/revision.ts';
import { minorOf } from '../kubelet/version.ts';
import { isOlder } from '../manifests/version-label.ts';
import { silentReporter } from '../support/reporter.ts';
import { retry } from '../support/waiting.ts';
import { readComponents } from '../upgrade/cluster.observe.ts';
import type { SettingsChange } from '../upgrade/settings-change.ts';
import { SKEW_CHECK, checkStep } from '../upgrade/skew.ts';
import { checkControlPlane } from './node/change-node.ts';
import { announcementOf } from './node-labels.ts';
import { addonsOfRevision } from './plan/addons.ts';
import { checkedPlan, newRollout, owedVersionOf, planOfConfig, resumed, withPlanner } from './plan/checked-plan.ts';
import { checkNodes } from './plan/checks.ts';
import { isBare, specOf } from './plan/options.ts';
import { type ClusterState, type Plan, type Planner, planRollout } from './plan/plan.observe.ts';
import { chooseRevision, patchesTo } from './plan/undo-target.ts';
import { kubeletVersionOf } from './progress.ts';
import type { Rollout } from './record.ts';
import type { RolloutResult } from './result.ts';
import { type RolloutOptions, startRollouts } from './start.ts';

/** Takes a new version, settings, files or containerd to every node, applies add-ons, or finishes the rollout that was cut short. */
export function rollout(config: Config, context: Context, options: RolloutOptions = {}): Promise<RolloutResult> {
  return runCommand(context, Infinity, async (run) => {
    if (config.documents.NodebootConfiguration?.hardened)
      return (await import('./harden.ts')).harden(run, config, options);
    const plan = await withPlanner(run, config, options.kubeconfig, async (planner, cluster) => {
      const { phase, author } = cluster.previous ?? {};
      const resumesUndo = phase === 'running' && author?.undoTo !== undefined && isBare(config);
      return resumesUndo ? undefined : planOfConfig(planner, cluster);
    });
    if (!plan) return undo(run, config, options);
    const question = plan.rollout.id === plan.previous?.id ? 'Go on with this rollout?' : 'Roll this out?';
    return startRollouts(run, config, options, { plans: [plan], question });
  });
}

/** Restarts the component that `rollout.restart` names, on one node after the other. */
export async function rolloutRestart(
  config: Config,
  context: Context,
  options?: RolloutOptions,
): Promise<RolloutResult> {
  requireArgument(specOf(config).restart, 'component', 'rollout restart kube-apiserver');
  return rollout(config, context, options);
}

/** Drains and reboots one node after the other. */
export function rolloutReboot(config: Config, context: Context, options?: RolloutOptions): Promise<RolloutResult> {
  const data = { rollout: { reboot: true } };
  const layer = { kind: 'NodebootConfiguration' as const, data, isOption: true, locate: () => 'rollout reboot' };
  return rollout(configOfLayers(config.command, [...config.layers, layer]), context, options);
}

/** Takes every node back to an earlier revision of the cluster's version and settings. etcd keeps its version and its data. */
export const rolloutUndo = (config: Config, context: Context, options: RolloutOptions = {}): Promise<RolloutResult> =>
  runCommand(context, Infinity, (run) => undo(run, config, options));

/**
 * No kubelet may be newer than an API server. So an older minor version takes two rollouts: of the kubelets, and then of
 * the control planes. Each is planned from the cluster as it is, so a run that was cut short goes on where it stopped.
 */
async function undo(run: Run, config: Config, options: RolloutOptions): Promise<RolloutResult> {
  const { target, plans } = await withPlanner(run, config, options.kubeconfig, async (planner, cluster) => {
    const { revisions } = await retry(planner, () => readHistory(planner.api, planner.signal));
    const revision = chooseRevision(revisions, cluster, specOf(config).to);
    const [first, second] = await rolloutsTo(planner, revision, cluster);
    const plan = await checkedPlan(planner, first!, cluster);
    return { target: revision, plans: second ? [plan, await planAfterKubelets(planner, second, plan)] : [plan] };
  });
  const replan = (): Promise<Plan> =>
    withPlanner(run, config, options.kubeconfig, async (planner, cluster) => {
      const rollouts = await rolloutsTo({ ...planner, reporter: silentReporter }, target, cluster);
      return checkedPlan(planner, { ...rollouts.at(-1)!, pace: plans[0]!.rollout.pace }, cluster);
    });
  const question = `Take the cluster back to revision ${target.number} of ${target.createdAt}?`;
  return startRollouts(run, config, options, { plans, question, replan });
}

async function rolloutsTo(run: Planner, target: Revision, state: ClusterState): Promise<Rollout[]> {
  const { all, stored, previous } = state;
  const addons = addonsOfRevision(target, state);
  const { api, config } = run;
  const author = { command: 'rollout undo', request: `undo to ${target.number}`, undoTo: target.number };
  const rolloutOf = (change: SettingsChange): Rollout => newRollout(run, change, author);
  const hasCarried = !!stored.files?.id || all.some((node) => announcementOf(node)?.files);
  const { kubelet, cluster, files } = patchesTo(target, stored, hasCarried, run.reporter);
  const version = clusterOfStored(target.settings.clusterConfig).kubernetesVersion;
  const paused = previous?.phase === 'running' && previous.request === author.request && resumed(previous, config);
  if (paused && !paused.change.kubeletVersion) return [paused];

  if (paused || all.some((node) => minorOf(kubeletVersionOf(node)) > minorOf(version)))
    return [
      paused || rolloutOf({ kubeletVersion: version, kubelet }),
      rolloutOf({ kubernetesVersion: version, cluster, files, addons }),
    ];
  const apiServers = (await retry(run, () => readComponents(api, run.signal)))['kube-apiserver'];
  const isOtherVersion =
    [stored.cluster.kubernetesVersion, ...apiServers.map((server) => server.version)].some(
      (other) => other !== version,
    ) || all.some((node) => announcementOf(node)?.installs && isOlder(version, kubeletVersionOf(node)));
  const isOfNodes = isOtherVersion || kubelet || cluster || (files?.id ?? '') !== (stored.files?.id ?? '');
  const nodesAgree = !previous || previous.phase === 'done' || previous.task;
  const isRepeated = !!previous?.task?.addons && previous.request === author.request;
  if ((addons || isRepeated) && !isOfNodes && nodesAgree)
    return [{ ...rolloutOf({ addons }), task: { addons: true }, owedVersion: owedVersionOf(state) }];
  return [rolloutOf({ kubernetesVersion: isOtherVersion ? version : undefined, kubelet, cluster, files, addons })];
}

/** The plan and the checks of the control planes' rollout, as they will be once the kubelets' is done. */
async function planAfterKubelets(run: Planner, rollout: Rollout, first: Plan): Promise<Plan> {
  const { kubeletVersion } = first.rollout.change;
  const lowered = first.all.map((node) =>
    announcementOf(node)?.installs ? { ...node, status: { ...node.status, nodeInfo: { kubeletVersion } } } : node,
  );
  const plan = await retry(run, () => planRollout(run, run.api, rollout, { all: lowered, stored: first.stored }));
  const findings = [...checkStep([first.stored.cluster.kubernetesVersion], kubeletVersion!), ...checkNodes(plan)];
  enforce(ignoreFailures(findings, rollout.pace.ignoredChecks), run.reporter);
  if (run.isLocal && first.previous?.phase !== 'running') {
    const pace = { ...rollout.pace, ignoredChecks: [...rollout.pace.ignoredChecks, SKEW_CHECK] };
    await checkControlPlane({ ...run, reporter: silentReporter }, { ...rollout, pace });
  }
  return plan;
}
