// A node's update is `upgrade node`, with the rollout's change merged over the settings that the cluster has stored.
import type { SealedSet } from '../../cluster/file-sets.ts';
import { configOfDocuments } from '../../config/config.ts';
import { plainMode } from '../../config/mode.ts';
import { readExistingControlPlane } from '../../control-plane/existing.observe.ts';
import { readUnfinished } from '../../engine/journal.ts';
import { withHostLock } from '../../engine/lock.ts';
import { type Context, type Result, type Run, runCommand } from '../../engine/run.ts';
import { type Session, applyAside } from '../../engine/session.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import type { InstallSpec } from '../../install/install-spec.ts';
import { covers } from '../../kube/objects.ts';
import { effectiveSwitch } from '../../kubelet/configuration.render.ts';
import { isHardened } from '../../manifests/hardening.ts';
import { findDrift } from '../../node/drift.ts';
import { validateKubelet } from '../../node/preflight/kubelet-validation.observe.ts';
import { RESOURCE_KINDS, fileResource, resource } from '../../registry/kinds.ts';
import { readExistingNode } from '../../state/existing-node.observe.ts';
import { type Fields, mergeFields } from '../../support/data.ts';
import { formatTime } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import { dataAtRisk } from '../../support/findings.ts';
import { KUBELET_CONFIG, STATE_FOLDER } from '../../support/paths.ts';
import { sleep } from '../../support/waiting.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import { withUpgrade } from '../../upgrade/session.ts';
import { type SettingsChange, kubeletVersionAfter, refuseNewSources } from '../../upgrade/settings-change.ts';
import { type UpgradeSpec, upgradeSpecOf } from '../../upgrade/upgrade-spec.ts';
import type { ObservedUpgrade } from '../../upgrade/upgrade.observe.ts';
import { applyUpgrade, planUpgrade } from '../../upgrade/upgrade.ts';
import { disruptionOf, staleCheckpoints } from '../disruption.ts';
import type { Disruption } from '../node-labels.ts';
import { type Rollout, authorOf, changeOf } from '../record.ts';
import { readParticipant, servesSigned } from './participant.observe.ts';
import { kubeletProofs } from './proofs.ts';

/** The checks of `upgrade plan` on this control plane, for a rollout that has not begun. */
export async function checkControlPlane(context: Context, rollout: Rollout, newSet?: SealedSet): Promise<Result> {
  const request = { ...(await requestOf(context, rollout)), newSet };
  return withUpgrade(context, { ...request, mode: { ...request.mode, dryRun: true } }, check);
}

/** Makes every check, downloads and pulls, and leaves the node running as it was. */
export async function prepareNode(run: Run, rollout: Rollout): Promise<Disruption> {
  const { source, keepsDrift } = await readParticipant(run);
  const request = { ...(await requestOf(run, rollout, source)), keepsDownloads: true };
  return withUpgrade({ ...run, author: authorOf(rollout) }, request, async (session, upgrade) => {
    if (keepsDrift) await requireNoDrift(session, upgrade);
    return check(session, upgrade);
  });
}

export async function changeNode(run: Run, rollout: Rollout): Promise<Result & { note?: string }> {
  const { source, keepsDrift } = await readParticipant(run);
  const backup = await backUpBefore(run, rollout);
  const request = await requestOf(run, rollout, source);
  return withUpgrade({ ...run, author: authorOf(rollout) }, request, async (session, upgrade) => {
    if (keepsDrift && !session.unfinished()) await requireNoDrift(session, upgrade);
    const [from, to] = await requireSameSources(session, upgrade);
    const { host, connection } = upgrade;
    const more = {
      beforeKubelet: staleCheckpoints(from, to).map((path) => resource('checkpoint', path, {})),
      proofs: kubeletProofs(host.kubelet, host.name, connection.node),
    };
    await applyUpgrade(session, upgrade, await planUpgrade(session, upgrade, more));
    if (isHardened(upgrade.cluster)) await awaitServingCertificate(session, host.kubelet);
    const notes = [backup && `the backup from before is ${backup}`, outranked(rollout.change, upgrade)];
    return { note: notes.filter(Boolean).join('; ') || undefined };
  });
}

const SIGNED_WITHIN_MS = 30_000;

/** So that the node's report says that it has one. The rollout itself deals with a node that has none. */
async function awaitServingCertificate(
  { host, signal }: Run,
  kubelet: ObservedUpgrade['host']['kubelet'],
): Promise<void> {
  if (!effectiveSwitch('rotate-server-certificates', kubelet.flags, kubelet.config)) return;
  for (let ms = 0; ms < SIGNED_WITHIN_MS && !(await servesSigned(host.target, kubelet)); ms += 250)
    await sleep(250, signal);
}

async function requestOf({ host }: Context, rollout: Rollout, source?: InstallSpec): Promise<UpgradeSpec> {
  const change = changeOf(rollout);
  const { timeoutMs, ignoredChecks } = rollout.pace;
  const { role } = await readExistingNode(host.target);
  const config = configOfDocuments('upgrade', { NodebootConfiguration: { timeout: `${timeoutMs}ms` } }, 'the rollout');
  return {
    // Whichever control plane is first stores the version.
    ...upgradeSpecOf(config, role === 'control-plane' && change.kubernetesVersion ? 'apply' : 'node'),
    // The rollout's command has already checked whether the version is a release.
    allowExperimentalUpgrades: true,
    change,
    install: kubeletVersionAfter(change) ? source : undefined,
    ignorePreflightErrors: ignoredChecks,
  };
}

async function requireNoDrift(session: Session, { host: { files, existing } }: ObservedUpgrade): Promise<void> {
  const { state } = existing;
  const own = files.filter(({ path }) => state?.checksums?.[path] !== undefined);
  const { changes } = await session.compare(own.map((file) => fileResource(file)));
  const drifted = state ? findDrift(changes, state).map(({ target }) => target) : [];
  if (drifted.length === 0) return;
  throw new NodebootError(
    'PREFLIGHT_FAILED',
    `[Drift] This node has 'drift: report', and the rollout would replace the edits of ${drifted.join(', ')}`,
    "'nodeboot status' there shows them. Take them back, or move them into /etc/nodeboot.",
  );
}

async function check(session: Session, upgrade: ObservedUpgrade): Promise<Disruption> {
  const { spec, host, connection } = upgrade;
  const { kubernetesVersion: wanted, isStored } = spec.change ?? {};
  if (wanted && !isStored && upgrade.cluster.kubernetesVersion !== wanted) {
    const message = `The cluster's settings say ${upgrade.cluster.kubernetesVersion}, and a worker cannot go to ${wanted} before them`;
    throw new NodebootError('PREFLIGHT_FAILED', message, `Run 'nodeboot upgrade apply ${wanted}' on a control plane.`);
  }
  const [from, to] = await requireSameSources(session, upgrade);
  await planUpgrade(session, upgrade);
  // The kubelet ignores unknown fields, so the rollout's fields are validated as strictly as a node's own.
  const kubeletConfig = mergeFields(spec.change?.kubelet ?? {}, host.spec.kubeletConfig);
  await validateKubelet(session, { ...host, spec: { ...host.spec, kubeletConfig } });

  const { status } = connection.node ?? {};
  const version = host.kubelet.facts.kubeletVersion.value;
  const running = status?.nodeInfo?.kubeletVersion ?? version;
  return disruptionOf({ version: running, config: from }, { version, config: to }, status?.capacity);
}

/**
 * Refuses a new source of programs, whether the rollout's record or an edit of the cluster's settings names it. Gives
 * the kubelet's config as it is and as it would be.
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

function outranked({ kubelet = {} }: SettingsChange, { host }: ObservedUpgrade): string | undefined {
  const lost = Object.entries(mergeFields({}, kubelet))
    .filter(([field, value]) => !covers(host.kubelet.config[field], value))
    .map(([field]) => field);
  return lost.length > 0 ? `it keeps a setting of its own for ${lost.join(', ')}` : undefined;
}

const BACKUPS = `${STATE_FOLDER}/backups`;

/** The first control plane to take a new version backs the cluster up first. Gives the file, if it has written one. */
export async function backUpBefore(run: Run, { change, pace }: Rollout): Promise<string | undefined> {
  if (!change.kubernetesVersion || (await readUnfinished(run.host.target, RESOURCE_KINDS))) return undefined;
  const { hasRun, cluster } = await readExistingControlPlane(run, true);
  if (!hasRun || !cluster || cluster.kubernetesVersion === change.kubernetesVersion) return undefined;

  const file = `${BACKUPS}/${formatTime(Date.now()).replaceAll(/[-:]/g, '')}-${cluster.kubernetesVersion}.tar`;
  const backup = resource('backup', file, { ifDoubtful: false, makesFolder: true, keep: 3 });
  const mode = plainMode('backup', []);
  const { doubts } = await runCommand(run, pace.timeoutMs, async (own) => {
    const outputs = await withHostLock(own, mode, () => applyAside(own, RESOURCE_KINDS, mode, [backup]));
    return outputs.get(file) as { doubts: string[] };
  }).catch((error: unknown) => {
    if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
    return { doubts: [error.message] };
  });
  if (doubts.length === 0) return file;
  const message = `No sound backup could be taken before the new version. ${doubts.join('. ')}`;
  const finding = dataAtRisk('Backup', message, `It goes to ${BACKUPS}. Nothing was changed.`);
  return void enforce(ignoreFailures([finding], pace.ignoredChecks), run.reporter);
}
