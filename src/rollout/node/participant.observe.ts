// What a node itself decides of its part in rollouts.
import type { Config } from '../../config/config.ts';
import { daemonOf } from '../../config/group-spec.ts';
import { configInUse } from '../../config/stored.ts';
import { isRolledBack } from '../../engine/generations.ts';
import type { Run } from '../../engine/run.ts';
import type { Files } from '../../host/files.ts';
import { type InstallSpec, installSpecOf } from '../../install/install-spec.ts';
import { readOwnLinks, readSource } from '../../install/store.observe.ts';
import { effectiveSwitch } from '../../kubelet/configuration.render.ts';
import type { Cluster } from '../../manifests/cluster.ts';
import { hasOwnKeys } from '../../manifests/encryption-keys.ts';
import { ENCRYPTION_FLAG, IDENTITY, keysForSecrets, readEncryption } from '../../manifests/encryption.ts';
import { isHardened } from '../../manifests/hardening.ts';
import { flagOfPod } from '../../manifests/read-pod.ts';
import { isOlder } from '../../manifests/version-label.ts';
import { findRebootReason } from '../../node/reboot-required.observe.ts';
import { localApiServer } from '../../state/admin.ts';
import { findEditedFiles, readCarriedFiles } from '../../state/carried-files.ts';
import { readDaemonConfig } from '../../state/daemon-config.observe.ts';
import { type ExistingNode, readExistingNode } from '../../state/existing-node.observe.ts';
import { readPod } from '../../state/pods.observe.ts';
import { readRecord } from '../../state/record.ts';
import { BALANCER_SERVER } from '../../support/balancer-address.ts';
import { RetryableError, allowCode } from '../../support/errors.ts';
import { KUBELET_SERVER_PEM, PATCHES_FILE } from '../../support/paths.ts';
import { silentReporter } from '../../support/reporter.ts';
import { clusterDigest, kubeletDigest } from '../../upgrade/settings-change.ts';
import { type Announcement, PROTOCOL } from '../node-labels.ts';
import { readAnnouncedStep } from '../rotation/host-record.ts';
import type { UpdateWatch } from './watch-updates.ts';

export interface Participant {
  /** Absent if the node has opted out. */
  watch?: UpdateWatch;
  announcement: Announcement;
  /** Where its software comes from, if it is nodeboot's to replace. */
  source?: InstallSpec;
  containerdSource?: InstallSpec;
  /** Edits of the kubelet's files are reported, and never replaced. */
  keepsDrift: boolean;
}

export async function readParticipant(run: Run): Promise<Participant> {
  const { target } = run.host;
  const { state, role, identity, ...kubeletSettings } = await readExistingNode(target);
  if (!state)
    throw new RetryableError('LOCKED', 'Another nodeboot has just reset this node', 'The daemon looks again.');
  const config =
    (await readDaemonConfig({ ...run, reporter: silentReporter }, state).catch(allowCode('CONFIG_INVALID'))) ??
    configInUse(state);
  const takesPart = config.documents.NodebootConfiguration?.daemon?.rollouts !== false;
  const [[kubelet], [containerd]] = await Promise.all([
    readOwnLinks(target, 'kubelet'),
    readOwnLinks(target, 'containerd'),
  ]);
  const found = await findSource(run, config, kubelet?.version);
  const source = kubelet && found && withoutDowngrade(found, containerd?.version);
  const containerdSource = containerd && found;
  const carried = await readCarriedFiles(target);
  const isControlPlane = role === 'control-plane';
  const record = isControlPlane ? await readRecord(target) : undefined;
  const { baseConfig: shared = {}, selectedConfig: selected, nodeName } = state;
  const { approveJoins, approveServingCertificates } = daemonOf(config);
  const announcement = {
    takesPart,
    protocol: PROTOCOL,
    installs: source !== undefined,
    kubelet: kubeletDigest({ shared, selected }),
    cluster: record && clusterDigest(await withKeptEncryption(run, record.cluster)),
    selected,
    balancer: identity?.access.server === BALANCER_SERVER || undefined,
    files: carried?.id,
    hasEditedFiles: (await findEditedFiles(target, carried)).length > 0 || undefined,
    containerd: containerdSource && containerd.version,
    reboot: await findRebootReason(run.host),
    isRolledBack: (await isRolledBack(target)) || undefined,
    rotation: await readAnnouncedStep(target),
    approvals:
      isControlPlane && (approveJoins ?? approveServingCertificates)
        ? { approveJoins, approveServingCertificates }
        : undefined,
    ...(isHardened(state.clusterConfig) && (await readHardening(target, kubeletSettings))),
  };
  const server = isControlPlane ? await localApiServer(target) : undefined;
  const keepsDrift = config.documents.NodebootConfiguration?.daemon?.drift === 'report';
  return { announcement, source, containerdSource, keepsDrift, watch: takesPart ? { nodeName, server } : undefined };
}

async function readHardening(
  files: Files,
  kubelet: Pick<ExistingNode, 'flags' | 'config'>,
): Promise<Partial<Announcement>> {
  const encryption = await readEncryption(await readPod(files, 'kube-apiserver'), files);
  return {
    isSigned: (await servesSigned(files, kubelet)) || undefined,
    isPlain: (hasOwnKeys(encryption?.text) && keysForSecrets(encryption)?.[0] === IDENTITY) || undefined,
  };
}

export const servesSigned = async (
  files: Files,
  { flags, config }: Pick<ExistingNode, 'flags' | 'config'>,
): Promise<boolean> =>
  !!effectiveSwitch('rotate-server-certificates', flags, config) && !!(await files.stat(KUBELET_SERVER_PEM));

/** A run that was undone may have left the API server its encryption flag, which the recorded settings then lack. */
async function withKeptEncryption({ host: { target } }: Run, cluster: Cluster): Promise<Cluster> {
  const value = flagOfPod(await readPod(target, 'kube-apiserver'), ENCRYPTION_FLAG);
  const { extraArgs = [] } = cluster.apiServer;
  if (!value || extraArgs.some(({ name }) => name === ENCRYPTION_FLAG)) return cluster;
  // A node's own patch is no difference from the cluster's settings.
  if ((await target.read(PATCHES_FILE))?.includes(ENCRYPTION_FLAG)) return cluster;
  const apiServer = { ...cluster.apiServer, extraArgs: [...extraArgs, { name: ENCRYPTION_FLAG, value }] };
  return { ...cluster, apiServer };
}

/** As the files in /etc/nodeboot say, or else where its kubelet came from. */
async function findSource(
  { host: { target } }: Run,
  config: Config,
  version?: string,
): Promise<InstallSpec | undefined> {
  const { install, mirror, bundle } = config.documents.NodebootConfiguration ?? {};
  if (install === false) return undefined;
  if (install || mirror || bundle) return installSpecOf(config);
  const earlier = version ? await readSource(target, { name: 'kubelet', version }) : undefined;
  return earlier && { ...installSpecOf(config), ...earlier };
}

/** The files that the node joined with may name the containerd of that day, which a rollout has since replaced. */
function withoutDowngrade(source: InstallSpec, installed: string | undefined): InstallSpec {
  const { containerd, ...named } = source.named;
  return containerd && installed && isOlder(containerd, installed) ? { ...source, named } : source;
}
