import type { Config } from '../config/config.ts';
import { readExistingControlPlane } from '../control-plane/existing.observe.ts';
import { mirrorPods } from '../control-plane/pods.render.ts';
import type { Plan } from '../engine/compare.ts';
import { type Confirm, planAskApply } from '../engine/confirm.ts';
import { HEARTBEAT } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import type { Context } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { downloadResources, importResources, softwareResources } from '../install/install.render.ts';
import { observeLinks } from '../install/links.observe.ts';
import type { Node } from '../kube/objects.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { applyToNode } from '../node/converge.ts';
import { nodeObject } from '../node/membership.render.ts';
import { inPhase } from '../registry/kinds.ts';
import { adminClient } from '../state/admin.ts';
import { NodebootError } from '../support/errors.ts';
import { addonResources } from './addons.render.ts';
import { compareAndCheck, stopBeforeDownloads } from './checks.ts';
import { otherApiServers, readLiveCluster } from './cluster.observe.ts';
import { type UpgradeResult, withUpgrade } from './session.ts';
import { type UpgradeSpec, upgradeSpecOf } from './upgrade-spec.ts';
import type { ObservedUpgrade } from './upgrade.observe.ts';
import {
  asPhase,
  isBehind,
  settingsResources,
  upgradeResources,
  withLastSteps,
  withSoftware,
} from './upgrade.render.ts';

export interface UpgradeOptions {
  /** An administrator's, in place of this node's own. */
  kubeconfig?: string;
  /** Run one phase or group of phases, such as `control-plane` or `addon`. */
  phase?: string;
  /** Asked before `upgradeApply` changes anything, unless the config says `assumeYes` or `forceUpgrade`. */
  confirm?: Confirm;
}

export interface NodeUpgradeResult extends UpgradeResult {
  /** The other control planes that run another version. The add-ons wait for the last of them. */
  waitingFor: string[];
}

/** Takes the cluster, and this control plane as its first, to a new version. */
export async function upgradeApply(
  config: Config,
  context: Context,
  options: UpgradeOptions = {},
): Promise<NodeUpgradeResult> {
  const spec = upgradeSpecOf(config, 'apply', options);
  if (!spec.kubernetesVersion && !options.phase)
    throw new NodebootError('USAGE', 'No version is given', "Name one, as in 'nodeboot upgrade apply 1.34.3'.");
  const consent = {
    confirm: options.confirm,
    assumeYes: [spec.assumeYes, spec.forceUpgrade, options.phase].some(Boolean),
    what: 'The upgrade',
    question: ({ from, to }: UpgradeResult) =>
      `Upgrade the cluster from ${from} to ${to}, and restart this control plane?`,
  };
  return planAskApply<NodeUpgradeResult>(context, spec.mode, consent, (own, mode) =>
    runUpgrade(own, { ...spec, mode }),
  );
}

/** Brings this node to the cluster's version and settings. */
export async function upgradeNode(
  config: Config,
  context: Context,
  options: UpgradeOptions = {},
): Promise<NodeUpgradeResult> {
  return runUpgrade(context, upgradeSpecOf(config, 'node', options));
}

function runUpgrade(context: Context, spec: UpgradeSpec): Promise<NodeUpgradeResult> {
  return withUpgrade(context, spec, async (session, upgrade) => ({
    waitingFor: await applyUpgrade(session, upgrade, await planUpgrade(session, upgrade)),
  }));
}

interface MoreResources {
  /** These are applied just before the kubelet's restart. */
  beforeKubelet?: Resource[];
  /** Further checks that the changes must pass to be kept. */
  proofs?: Resource[];
}

/** Downloads, pulls and checks while the node runs on. */
export async function planUpgrade(session: Session, upgrade: ObservedUpgrade, more: MoreResources = {}): Promise<Plan> {
  const { installation } = upgrade;
  const { beforeKubelet = [], proofs = [] } = more;
  let resources = upgradeResources(upgrade);
  if (installation) {
    await stopBeforeDownloads(session, upgrade);
    for (const stage of [downloadResources, importResources])
      await session.prepare(inPhase('kubelet-config', stage(installation)));
    const links = await observeLinks(session, installation.releases);
    resources = withSoftware(softwareResources(installation, links), resources);
  }
  return compareAndCheck(session, upgrade, [
    ...withLastSteps(beforeKubelet, resources),
    ...asPhase('kubelet-config', proofs),
  ]);
}

/** Gives the control planes that the add-ons wait for. */
export async function applyUpgrade(session: Session, upgrade: ObservedUpgrade, plan: Plan): Promise<string[]> {
  const { host, connection } = upgrade;
  const outputs = await applyToNode(session, host, plan);
  const node = (outputs.get(HEARTBEAT) as Node | undefined) ?? connection.node;
  await session.converge([{ ...nodeObject(host, { node }), phase: 'kubelet-config' }]);
  return upgradeCluster(session, upgrade, plan);
}

/** The cluster is read again: it may have been down, and others may have changed it meanwhile. */
async function upgradeCluster(session: Session, upgrade: ObservedUpgrade, plan: Plan): Promise<string[]> {
  const { host, controlPlane } = upgrade;
  // A rollout of the kubelets alone leaves the cluster's objects as they are.
  if (!controlPlane || upgrade.spec.change?.kubeletVersion) return [];
  const { kubernetesVersion } = upgrade.cluster;
  await session.converge(mirrorPods(host.name, host.kubeconfig));
  const live = await readLiveCluster(session, await adminClient(session, host.kubeconfig));
  const stored = await readExistingControlPlane(session, true, host.kubeconfig);
  const cluster = { ...(stored.cluster ?? upgrade.cluster), kubernetesVersion };
  const isStored = stored.stored === 'present' && stored.cluster?.kubernetesVersion === kubernetesVersion;
  await session.converge(settingsResources({ ...upgrade, cluster }, isStored));

  const isLeftOut = isBehind(controlPlane) && !plan.view.has(manifestPath('kube-apiserver'));
  const behind = otherApiServers(live, host.name).filter(({ version }) => version !== kubernetesVersion);
  const waitingFor = [...(isLeftOut ? [host.name] : []), ...behind.map(({ name }) => name)];
  // kube-proxy must not be newer than any API server.
  if (waitingFor.length === 0) await session.converge(addonResources(controlPlane, live.addons));
  return waitingFor;
}
