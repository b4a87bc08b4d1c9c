import type { Node } from '../kube/objects.ts';
import type { Config } from '../config/config.ts';
import { type UpgradeSpec, upgradeSpecOf } from './upgrade-spec.ts';
import type { Plan } from '../engine/compare.ts';
import type { Resource } from '../engine/resource.ts';
import type { Session } from '../engine/session.ts';
import { readExistingControlPlane } from '../control-plane/existing.observe.ts';
import { otherApiServers, readLiveCluster } from './cluster.observe.ts';
import type { ObservedUpgrade } from './upgrade.observe.ts';
import { addonResources } from './addons.render.ts';
import { nodeObject } from '../node/membership.render.ts';
import { mirrorPods } from '../control-plane/pods.render.ts';
import { isBehind, settingsResources } from './upgrade.render.ts';
import { HEARTBEAT } from '../engine/ids.ts';
import type { Context } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { NodebootError } from '../support/errors.ts';
import { type Confirm, requireConsent, withoutRepeating } from '../engine/confirm.ts';
import { applyToNode } from '../node/converge.ts';
import { requireSafeUpgrade } from './checks.ts';
import { prepareUpgrade } from './install.ts';
import { type UpgradeResult, withUpgrade } from './session.ts';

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
  const spec = upgradeSpecOf(config, 'apply', options.kubeconfig);
  if (!spec.kubernetesVersion && !options.phase)
    throw new NodebootError('USAGE', 'No version is given', "Name one, as in 'nodeboot upgrade apply 1.34.3'.");
  if (spec.dryRun || spec.assumeYes || spec.forceUpgrade || options.phase)
    return upgradeWith(spec, config, context, options);
  // A dry run comes first, so that the time to think is no part of the deadline, and holds no lock.
  const { changed, from, to, warnings } = await upgradeWith({ ...spec, dryRun: true }, config, context, options);
  const question = `Upgrade the cluster from ${from} to ${to}, and restart this control plane?`;
  if (changed) await requireConsent(options.confirm, question, 'The upgrade', '--yes');
  return upgradeWith(spec, config, withoutRepeating(context, warnings), options);
}

/** Brings this node to the cluster's version and settings. */
export const upgradeNode = (
  config: Config,
  context: Context,
  options: UpgradeOptions = {},
): Promise<NodeUpgradeResult> =>
  upgradeWith(upgradeSpecOf(config, 'node', options.kubeconfig), config, context, options);

function upgradeWith(
  spec: UpgradeSpec,
  config: Config,
  context: Context,
  { phase }: UpgradeOptions,
): Promise<NodeUpgradeResult> {
  return withUpgrade(config, context, spec, phase, async (session, upgrade) => ({
    waitingFor: await applyUpgrade(session, upgrade, await planUpgrade(session, spec, upgrade)),
  }));
}

/** Downloads, pulls and checks. `proofs` are more that the changes must pass before they are kept. */
export async function planUpgrade(
  session: Session,
  spec: UpgradeSpec,
  upgrade: ObservedUpgrade,
  proofs: Resource[] = [],
): Promise<Plan> {
  const resources = [...(await prepareUpgrade(session, spec, upgrade)), ...proofs];
  const plan = await session.compare(resources);
  await requireSafeUpgrade(session, spec, upgrade, resources, plan);
  return plan;
}

/** Gives the control planes that the add-ons wait for. */
export async function applyUpgrade(session: Session, upgrade: ObservedUpgrade, plan: Plan): Promise<string[]> {
  const { host, connection } = upgrade;
  const outputs = await applyToNode(session, host, plan);
  const node = (outputs.get(HEARTBEAT) as Node | undefined) ?? connection.node;
  await session.converge([{ ...nodeObject(host, { node }), phase: 'kubelet-config' }]);
  return upgradeCluster(session, upgrade);
}

/** The cluster is read again: it may have been down, and others may have changed it meanwhile. */
async function upgradeCluster(session: Session, upgrade: ObservedUpgrade): Promise<string[]> {
  const { host, controlPlane } = upgrade;
  if (!controlPlane || upgrade.isOfKubeletAlone) return [];
  const { kubernetesVersion } = upgrade.cluster;
  await session.converge(mirrorPods(host.name, host.kubeconfig));
  const live = await readLiveCluster(session, await adminClient(session, host.kubeconfig));
  const stored = await readExistingControlPlane(session, true, host.kubeconfig);
  const cluster = { ...(stored.cluster ?? upgrade.cluster), kubernetesVersion };
  const isStored = stored.stored === 'present' && stored.cluster?.kubernetesVersion === kubernetesVersion;
  await session.converge(settingsResources({ ...upgrade, cluster }, isStored && !session.mode.phases.alone));

  const isLeftOut = isBehind(controlPlane) && !session.mode.phases.runs('control-plane');
  const behind = otherApiServers(live, host.name).filter(({ version }) => version !== kubernetesVersion);
  const waitingFor = [...(isLeftOut ? [host.name] : []), ...behind.map(({ name }) => name)];
  // kube-proxy must not be newer than any API server.
  if (waitingFor.length === 0) await session.converge(addonResources(controlPlane, live.addons));
  return waitingFor;
}
