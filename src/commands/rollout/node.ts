// A node's turn is `upgrade node`, with the rollout's change laid over the settings that the cluster has stored.
import { covers } from '../../cluster/apply.ts';
import { isReady } from '../../cluster/objects.ts';
import { type Config, configOfDocuments } from '../../config/config.ts';
import type { InstallSpec } from '../../config/install-spec.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Session } from '../../engine/session.ts';
import { validateKubelet } from '../../observe/kubelet-validation.ts';
import type { ObservedUpgrade, UpgradeRequest } from '../../observe/upgrade/upgrade.ts';
import { kubeletHealth } from '../../render/node.ts';
import { HEARTBEAT } from '../../resources/ids.ts';
import { resource } from '../../resources/kinds.ts';
import { PROBATION_MS } from '../../resources/kubelet/process.ts';
import { type Change, refuseNewSources } from '../../rollout/change.ts';
import { disruptionOf } from '../../rollout/disruption.ts';
import type { Disruption } from '../../rollout/marks.ts';
import { type Pace, type Rollout, changeOf } from '../../rollout/record.ts';
import type { Context, Result } from '../../run/run.ts';
import { type Fields, mergeFields } from '../../support/data.ts';
import { KUBELET_CONFIG } from '../../support/paths.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import { withUpgrade } from '../upgrade/session.ts';
import { applyUpgrade, planUpgrade } from '../upgrade/upgrade.ts';

function requestOf(change: Change, pace: Pace, source?: InstallSpec): UpgradeRequest {
  const install = change.kubernetesVersion ? source : undefined;
  return { step: 'node', change, install, ignorePreflightErrors: pace.ignoredChecks };
}

const configOf = ({ timeoutMs }: Pace): Config =>
  configOfDocuments('upgrade', { NodebootConfiguration: { timeout: `${timeoutMs}ms` } }, 'the rollout');

/** The checks of `upgrade plan` on this control plane, for a rollout that has not begun. */
export function checkControlPlane(context: Context, change: Change, pace: Pace): Promise<Result> {
  const request = { ...requestOf(change, pace), dryRun: true };
  return withUpgrade(configOf(pace), context, request, undefined, (session, upgrade) =>
    check(session, request, upgrade),
  );
}

/** Makes every check, downloads and pulls, and leaves the node running as it was. */
export function prepareNode(context: Context, rollout: Rollout, source?: InstallSpec): Promise<Disruption> {
  const request = { ...requestOf(changeOf(rollout), rollout.pace, source), keepsDownloads: true };
  return withUpgrade(configOf(rollout.pace), context, request, undefined, (session, upgrade) =>
    check(session, request, upgrade),
  );
}

async function check(session: Session, request: UpgradeRequest, upgrade: ObservedUpgrade): Promise<Disruption> {
  const { host, connection } = upgrade;
  const [from, to] = await requireSameSources(session, upgrade);
  await planUpgrade(session, request, upgrade);
  // The kubelet passes over a field that it does not know, so the rollout's are held to the rule for a node's own.
  const kubeletConfig = mergeFields(request.change?.kubelet ?? {}, host.spec.kubeletConfig);
  await validateKubelet(session, { ...host, spec: { ...host.spec, kubeletConfig } });

  const { status } = connection.node ?? {};
  const version = host.kubelet.facts.kubeletVersion.value;
  const running = status?.nodeInfo?.kubeletVersion ?? version;
  return disruptionOf({ version: running, config: from }, { version, config: to }, status?.capacity);
}

export function changeNode(
  context: Context,
  rollout: Rollout,
  source?: InstallSpec,
): Promise<Result & { note?: string }> {
  const request = requestOf(changeOf(rollout), rollout.pace, source);
  return withUpgrade(configOf(rollout.pace), context, request, undefined, async (session, upgrade) => {
    await requireSameSources(session, upgrade);
    await applyUpgrade(session, upgrade, await planUpgrade(session, request, upgrade, proofsOf(upgrade)));
    return { note: outranked(rollout.change, upgrade) };
  });
}

/**
 * Whatever the rollout's record says, and whatever has been edited into the cluster's settings. Gives the kubelet's
 * config as it is and as it would be.
 */
async function requireSameSources(session: Session, upgrade: ObservedUpgrade): Promise<[Fields, Fields]> {
  const { host, cluster, controlPlane } = upgrade;
  const { settings } = host.existing;
  const from = parseYamlFields((await session.host.target.read(KUBELET_CONFIG)) ?? '') ?? settings.kubeletConfig ?? {};
  const file = host.files.find(({ path }) => path === KUBELET_CONFIG);
  const to = (file && 'content' in file && parseYamlFields(file.content)) || {};
  refuseNewSources(from, to);
  const { imageRepository = cluster.imageRepository } = settings.clusterConfig ?? {};
  refuseNewSources(controlPlane?.existing.record?.cluster ?? { ...cluster, imageRepository }, cluster);
  return [from, to];
}

/** Nobody is watching, and more nodes follow. So the kubelet must outlive its start-up, and leave a Ready node Ready. */
function proofsOf({ host, connection }: ObservedUpgrade): Resource[] {
  const probation = { ...kubeletHealth(host.kubelet, PROBATION_MS), port: 0 };
  const fields = { name: host.name, asNode: { seen: undefined }, wasReady: true, needs: [probation.id, HEARTBEAT] };
  const proofs = isReady(connection.node) ? [probation, resource('node-ready', 'node/ready', fields)] : [probation];
  return proofs.map((item) => ({ ...item, phase: 'kubelet-config' }));
}

function outranked({ kubelet = {} }: Change, { host }: ObservedUpgrade): string | undefined {
  const lost = Object.entries(mergeFields({}, kubelet))
    .filter(([field, value]) => !covers(host.kubelet.config[field], value))
    .map(([field]) => field);
  return lost.length > 0 ? `it keeps a setting of its own for ${lost.join(', ')}` : undefined;
}
