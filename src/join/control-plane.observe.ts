import { askCluster } from '../cluster/admin-api.ts';
import { downloadCerts } from '../cluster/uploaded-certs.ts';
import { completeDiscovery, discoverySpecOf } from '../config/discovery-spec.ts';
import { daemonOf } from '../config/group-spec.ts';
import { chooseEndpoint, endpointInConfig } from '../control-plane/api-endpoint.observe.ts';
import { observeCarriedFiles } from '../control-plane/carried-files.observe.ts';
import { readingAhead, specifyControlPlane } from '../control-plane/control-plane.observe.ts';
import { clusterOfStored, readExistingControlPlane } from '../control-plane/existing.observe.ts';
import type { ControlPlaneSpec, ExistingControlPlane } from '../control-plane/inputs.ts';
import { controlPlaneCheck } from '../control-plane/preflight.observe.ts';
import type { DesiredFile } from '../engine/files.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { apiToJoin, etcdToJoin } from '../etcd/members.observe.ts';
import { refuseRemovedMember } from '../etcd/removal.observe.ts';
import { approversOf, readBinding } from '../groups/auto-approval.observe.ts';
import type { Api } from '../kube/api.ts';
import { type ClusterSettings, fetchClusterSettings } from '../kube/settings.observe.ts';
import { checkControlPlane } from '../manifests/check.ts';
import type { Cluster, ControlPlane } from '../manifests/cluster.ts';
import { tagOfNewMember } from '../manifests/etcd-version.ts';
import { imageOf } from '../manifests/images.ts';
import { moreSharedPaths, sharedPaths } from '../manifests/pki-plan.ts';
import { tagOf, tagOfMirrorPod } from '../manifests/read-pod.ts';
import { validateAdmission } from '../node/admission.observe.ts';
import type { Connecting } from '../node/cluster-connection.observe.ts';
import { detectHost } from '../node/detect/host.observe.ts';
import type { ClusterConnection, NodeRequest } from '../node/inputs.ts';
import { runPreflight } from '../node/preflight/preflight.observe.ts';
import { otherCluster } from '../node/trust.observe.ts';
import { unusable } from '../pki/cluster-pki.ts';
import { pinsOf } from '../pki/inspect.ts';
import type { Access, Reader } from '../pki/kubeconfig.ts';
import { readRotation } from '../rollout/rotation/record.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import { NodebootError, RetryableError } from '../support/errors.ts';
import { requireClusterKeys } from './encryption.observe.ts';

const ASK_MS = 10_000;

/** The control plane that a join is to make. It takes the cluster as it is. */
export async function observeJoin(run: Run, request: NodeRequest, connecting: Connecting): Promise<ControlPlaneSpec> {
  const { phases } = request.mode;
  const key = request.config.documents.JoinConfiguration?.controlPlane?.certificateKey;
  const existing = await readExistingControlPlane(run, true);
  if (existing.stored === 'unknown' && !phases.alone) await refuseRemovedMember(run);
  const detected = await detectHost(run, request);
  // Until the cluster has answered, the host is checked as any node's.
  const choosing = connecting.then(async (connection) => {
    const cluster = await clusterToJoin(run, connection, existing);
    const { pods, hasRun } = existing;
    const given = endpointInConfig(request.config);
    const chosen = await chooseEndpoint(run, cluster, { facts: detected.facts, pods, given, mayMove: !hasRun });
    const node = { ...chosen, reachedAt: hasLocalBalancer(cluster) ? [connection.cluster.server] : undefined };
    checkControlPlane(node);
    // The cluster may have got or lost the balancer since this node stored its settings.
    const clusterConfig = { ...connection.settings.clusterConfig, controlPlaneEndpoint: cluster.controlPlaneEndpoint };
    return {
      node,
      settings: { ...connection.settings, clusterConfig },
      checks: [controlPlaneCheck(run, node, existing, key !== undefined)],
    };
  });
  const host = await runPreflight(run, request, detected, choosing);
  const [connection, { node }] = await Promise.all([connecting, choosing]);
  await validateAdmission(run, host, connection);

  const downloads = key && phases.runs('control-plane-prepare/download-certs');
  const access = downloads && (connection.bootstrap ?? (await tokenAccessOfWorker(run, request, connection)));
  const shared = access ? await fetchSharedFiles(run, access, node.cluster, key) : [];
  const keys = readingAhead(run, shared);
  if (phases.runs('control-plane-prepare')) await requireSharedFiles(connection, node.cluster, keys);
  const connect = (): Promise<Api> => apiToJoin(run, keys, node);
  // A join that was killed has left the kubelet's credentials naming this host's own API server.
  const settings = async (): Promise<Partial<ClusterSettings>> =>
    existing.cluster && !connection.bootstrap
      ? fetchClusterSettings(await connect(), run)
      : freshSettings(run, connection);
  const isNew = !existing.hasRun && !existing.pods['kube-apiserver'];
  const id = isNew && phases.runs('control-plane-prepare/control-plane') && (await settings()).files?.id;
  const wanted = id ? { id, keys, replacesEdits: true, isJoining: true, connect } : undefined;
  const carried = await observeCarriedFiles(run, host, node.cluster.certificatesDir, wanted);
  const files = readingAhead(run, [...shared, ...carried]);
  const isNewMember = !existing.hasRun && !existing.pods.etcd && phases.runs('control-plane-join/etcd');
  const etcdTag = isNewMember ? await etcdTagToJoin(run, files, node) : undefined;
  const parts = { host, node, existing, joins: true, shared, carried, etcdTag, ignoresRecord: phases.alone };
  const spec = await specifyControlPlane(run, parts);
  if (!existing.pods['kube-apiserver'] && phases.runs('control-plane-join/etcd')) {
    await refuseDuringRotation(run, connect());
    await requireClusterKeys(run, spec, files);
  }
  return connection.bootstrap || isNewMember ? { ...spec, joining: await howToJoin(run, spec, files) } : spec;
}

/** It would have the keys of one pass while the others go on to the next. */
async function refuseDuringRotation(run: Run, api: Promise<Api>): Promise<void> {
  const rotation = (await askCluster(run, api, readRotation, ASK_MS))?.answer;
  if (!rotation) return;
  const hint = `Let 'nodeboot rotate ${rotation.what}' finish on a control plane, and join then.`;
  throw new RetryableError('ROLLOUT_BUSY', 'No control plane can join while a key is being rotated', hint);
}

/** A control plane that lacks `daemon.approveJoins` still joins as its cluster requires. */
async function howToJoin(run: Run, spec: ControlPlaneSpec, files: Reader): Promise<ControlPlaneSpec['joining']> {
  const { host, node } = spec;
  const daemon = daemonOf(host.config);
  const hasKey = (await files.read(`${node.cluster.certificatesDir}/ca.key`)) !== undefined;
  const hasApprovers = async (): Promise<boolean> =>
    approversOf((await askCluster(run, apiToJoin(run, files, node), readBinding, ASK_MS))?.answer).length > 0;
  const approvesJoins = daemon.approveJoins !== undefined || (hasKey && (await hasApprovers()));
  return { signsKubelet: hasKey && approvesJoins, replacesMember: daemon.replaceControlPlanes ?? approvesJoins };
}

/** A worker that becomes a control plane has only the settings that it joined with. */
const freshSettings = (
  run: Run,
  { bootstrap, settings, cluster }: ClusterConnection,
): Promise<Partial<ClusterSettings>> =>
  bootstrap ? Promise.resolve(settings) : run.keep('settings', () => fetchClusterSettings(clientOf(run, cluster), run));

async function clusterToJoin(
  run: Run,
  connection: ClusterConnection,
  existing: ExistingControlPlane,
): Promise<Cluster> {
  const known = connection.bootstrap ? undefined : existing.cluster;
  const cluster = known ?? clusterOfStored((await freshSettings(run, connection)).clusterConfig ?? {});
  if (cluster.controlPlaneEndpoint || existing.hasRun) return cluster;
  throw new NodebootError(
    'CONFIG_INVALID',
    'This cluster has no controlPlaneEndpoint, so its nodes could not use a second control plane',
    "On the first control plane, run 'nodeboot rollout --local-balancer', or 'nodeboot init --control-plane-endpoint HOST:PORT' with a name that leads to all of them.",
  );
}

/** Only a bootstrap token may read the uploaded files. A worker that has joined can ask for them by the phase's name. */
async function tokenAccessOfWorker(
  run: Run,
  { config, mode, existing }: NodeRequest,
  { cluster: { server, serverName, ca } }: ClusterConnection,
): Promise<Access | undefined> {
  if (!mode.phases.alone || existing.role !== 'worker') return undefined;
  const { tlsToken: token } = await completeDiscovery(discoverySpecOf(config), run.host.files);
  return token ? { server, serverName, ca, token } : undefined;
}

async function etcdTagToJoin(run: Run, files: Reader, node: ControlPlane): Promise<string | undefined> {
  const { local } = node.cluster.etcd;
  if (!local || local.imageTag) return undefined;
  const { pods } = await etcdToJoin(run, files, node);
  const members = pods.flatMap((pod) => tagOfMirrorPod(pod, 'etcd') ?? []);
  return tagOfNewMember(tagOf(imageOf(node.cluster, 'etcd')), members);
}

/** The uploaded files that this host lacks. A file that it has must match the upload, since a key is never replaced. */
async function fetchSharedFiles(run: Run, via: Access, cluster: Cluster, key: string): Promise<DesiredFile[]> {
  run.reporter.step("Downloading the cluster's certificates");
  const uploaded = await downloadCerts(clientOf(run, via), key, run);
  const files: DesiredFile[] = [];
  const more = moreSharedPaths(cluster);
  for (const [name, path] of Object.entries({ ...sharedPaths(cluster), ...more })) {
    const content = uploaded[name];
    if (!path || !content) continue;
    const present = await run.host.target.read(path);
    // An image may hold the encryption config from before a rotation.
    if (present === undefined || name in more) files.push({ path, content, secret: !name.endsWith('.crt') });
    else if (present.trim() !== content.trim())
      throw otherCluster(`${path} differs from the one that the cluster uploaded`);
  }
  return files;
}

/** Only a CA's key may be missing, for an external CA. A new service-account key would spoil every pod's token. */
async function requireSharedFiles(joined: ClusterConnection, cluster: Cluster, files: Reader): Promise<void> {
  const needed = Object.entries(sharedPaths(cluster)).flatMap(
    ([name, path]) => (!name.endsWith('ca.key') && path) || [],
  );
  const found = await Promise.all(needed.map((path) => files.read(path)));
  const missing = needed.filter((_, index) => found[index] === undefined);
  if (missing.length > 0) {
    const hint = joined.bootstrap
      ? "Add the --certificate-key that 'nodeboot init phase upload-certs --upload-certs' prints on a control plane, or copy them from one."
      : "Copy them from a control plane, or run 'nodeboot reset' and join with --certificate-key.";
    throw new NodebootError('USAGE', `A control plane needs these files of the cluster: ${missing.join(', ')}`, hint);
  }
  const path = `${cluster.certificatesDir}/ca.crt`;
  const own = pinsOf((await files.read(path)) ?? '');
  const { ca, server } = joined.cluster;
  if (!pinsOf(ca).some((pin) => own.includes(pin))) throw unusable(`${path} is not the CA of ${server}`);
}
