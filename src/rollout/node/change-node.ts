// A node's turn is `upgrade node`, with the rollout's change laid over the settings that the cluster has stored.
import { covers, isReady } from '../../kube/objects.ts';
import { configOfDocuments } from '../../config/config.ts';
import type { InstallSpec } from '../../install/install-spec.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Session } from '../../engine/session.ts';
import type { ObservedUpgrade, UpgradeRequest } from '../../upgrade/upgrade.observe.ts';
import { kubeletHealth } from '../../node/node.render.ts';
import { HEARTBEAT } from '../../engine/ids.ts';
import { fileResource, inPhase, resource } from '../../registry/kinds.ts';
import { STABILITY_WAIT_MS } from '../../node/kubelet-process.observe.ts';
import { type Change, kubeletVersionAfter, refuseNewSources } from '../../upgrade/settings-change.ts';
import { disruptionOf } from '../disruption.ts';
import type { Disruption } from '../node-labels.ts';
import { type Rollout, authorOf, changeOf } from '../record.ts';
import type { Context, Result, Run } from '../../engine/run.ts';
import { readExistingNode } from '../../state/existing-node.observe.ts';
import { type Fields, mergeFields } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { KUBELET_CONFIG } from '../../support/paths.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import { findDrift } from '../../node/drift.ts';
import { withUpgrade } from '../../upgrade/session.ts';
import { applyUpgrade, planUpgrade } from '../../upgrade/upgrade.ts';
import { backUpBefore } from './backup-first.ts';
import { validateKubelet } from '../../node/preflight/kubelet-validation.observe.ts';

type Work<T> = (session: Session, request: UpgradeRequest, upgrade: ObservedUpgrade) => Promise<T>;

async function withChange<T extends object>(
  context: Context,
  rollout: Rollout,
  { install, ...more }: Partial<UpgradeRequest>,
  work: Work<T>,
): Promise<Result & T> {
  const change = changeOf(rollout);
  const { timeoutMs, ignoredChecks } = rollout.pace;
  const { role } = await readExistingNode(context.host.target);
  const request: UpgradeRequest = {
    // Whichever control plane is first stores the version. The command has judged whether that is a release.
    step: role === 'control-plane' && change.kubernetesVersion ? 'apply' : 'node',
    allowExperimentalUpgrades: true,
    change,
    install: kubeletVersionAfter(change) ? install : undefined,
    ignorePreflightErrors: ignoredChecks,
    ...more,
  };
  const config = configOfDocuments('upgrade', { NodebootConfiguration: { timeout: `${timeoutMs}ms` } }, 'the rollout');
  return withUpgrade(config, { ...context, author: authorOf(rollout) }, request, undefined, (session, upgrade) =>
    work(session, request, upgrade),
  );
}

/** The checks of `upgrade plan` on this control plane, for a rollout that has not begun. */
export const checkControlPlane = (context: Context, rollout: Rollout): Promise<Result> =>
  withChange(context, rollout, { dryRun: true }, check);

/** What a node itself has decided of its part. */
export interface OwnTerms {
  /** Where its software comes from, if it is nodeboot's to replace. */
  source?: InstallSpec;
  /** Edits of the kubelet's files are reported, and never replaced. */
  keepsDrift?: boolean;
}

/** Makes every check, downloads and pulls, and leaves the node running as it was. */
export const prepareNode = (
  context: Context,
  rollout: Rollout,
  { source, keepsDrift }: OwnTerms,
): Promise<Disruption> =>
  withChange(context, rollout, { install: source, keepsDownloads: true }, async (session, request, upgrade) => {
    if (keepsDrift) await requireNoDrift(session, upgrade);
    return check(session, request, upgrade);
  });

export async function changeNode(
  run: Run,
  rollout: Rollout,
  { source, keepsDrift }: OwnTerms,
): Promise<Result & { note?: string }> {
  const backup = await backUpBefore(run, rollout);
  return withChange(run, rollout, { install: source }, async (session, request, upgrade) => {
    if (keepsDrift && !session.unfinished()) await requireNoDrift(session, upgrade);
    await requireSameSources(session, upgrade);
    await applyUpgrade(session, upgrade, await planUpgrade(session, request, upgrade, proofsOf(upgrade)));
    const notes = [backup && `the backup from before is ${backup}`, outranked(rollout.change, upgrade)];
    return { note: notes.filter(Boolean).join('; ') || undefined };
  });
}

async function requireNoDrift(session: Session, { host: { files, existing } }: ObservedUpgrade): Promise<void> {
  const { state } = existing;
  const own = files.filter(({ path }) => state?.checksums?.[path] !== undefined);
  const { changes } = await session.compare(
    inPhase(
      'kubelet-config',
      own.map((file) => fileResource(file)),
    ),
  );
  const drifted = state ? findDrift(changes, state).map(({ target }) => target) : [];
  if (drifted.length === 0) return;
  throw new NodebootError(
    'PREFLIGHT_FAILED',
    `[Drift] This node has 'drift: report', and the rollout would replace the edits of ${drifted.join(', ')}`,
    "'nodeboot status' there shows them. Take them back, or move them into /etc/nodeboot.",
  );
}

async function check(session: Session, request: UpgradeRequest, upgrade: ObservedUpgrade): Promise<Disruption> {
  const { host, connection } = upgrade;
  const { kubernetesVersion: wanted, isStored } = request.change ?? {};
  if (wanted && !isStored && upgrade.cluster.kubernetesVersion !== wanted) {
    const message = `The cluster's settings say ${upgrade.cluster.kubernetesVersion}, and a worker cannot go to ${wanted} before them`;
    throw new NodebootError('PREFLIGHT_FAILED', message, `Run 'nodeboot upgrade apply ${wanted}' on a control plane.`);
  }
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
  const probation = { ...kubeletHealth(host.kubelet, STABILITY_WAIT_MS), port: 0 };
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
