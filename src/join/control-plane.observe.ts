import { fetchClusterSettings } from '../kube/settings.observe.ts';
import { checkControlPlane } from '../manifests/check.ts';
import type { Cluster, ControlPlane } from '../manifests/cluster.ts';
import { tagOfNewMember } from '../manifests/etcd-version.ts';
import { imageOf } from '../manifests/images.ts';
import { tagOf, tagOfMirrorPod } from '../manifests/read-pod.ts';
import type { Access, Reader } from '../pki/kubeconfig.ts';
import { controlPlaneCheck } from '../control-plane/preflight.observe.ts';
import type { ClusterConnection, NodeRequest } from '../node/inputs.ts';
import { etcdToJoin } from '../etcd/joining.observe.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import { validateAdmission } from '../node/admission.observe.ts';
import { chooseEndpoint, endpointInConfig } from '../control-plane/api-endpoint.observe.ts';
import type { Connecting } from '../node/cluster-connection.observe.ts';
import { clusterOfStored, readExistingControlPlane } from '../control-plane/existing.observe.ts';
import { runPreflight } from '../node/preflight/preflight.observe.ts';
import { fetchSharedFiles, requireSharedFiles } from './shared-files.observe.ts';
import { completeDiscovery, discoverySpecOf } from '../config/discovery-spec.ts';
import { readingAhead, specifyControlPlane } from '../control-plane/control-plane.observe.ts';
import { detectHost } from '../node/detect/host.observe.ts';
import type { ControlPlaneSpec, ExistingControlPlane } from '../control-plane/inputs.ts';

/** The control plane that a join is to make. It takes the cluster as it is. */
export async function observeJoin(run: Run, request: NodeRequest, connecting: Connecting): Promise<ControlPlaneSpec> {
  const { phases } = request.mode;
  const key = request.config.documents.JoinConfiguration?.controlPlane?.certificateKey;
  const existing = await readExistingControlPlane(run, true);
  const detected = await detectHost(run, request);
  // Until the cluster has answered, the host is checked as any node's.
  const choosing = connecting.then(async (connection) => {
    const cluster = await clusterToJoin(run, connection, existing);
    const { pods, hasRun } = existing;
    const given = endpointInConfig(request.config);
    const node = await chooseEndpoint(run, cluster, { facts: detected.facts, pods, given, mayMove: !hasRun });
    checkControlPlane(node);
    return { node, settings: connection.settings, checks: [controlPlaneCheck(run, node, existing, key !== undefined)] };
  });
  const host = await runPreflight(run, request, detected, choosing);
  const [connection, { node }] = await Promise.all([connecting, choosing]);
  await validateAdmission(run, host, connection);

  const downloads = key && phases.runs('control-plane-prepare/download-certs');
  const access = downloads && (connection.bootstrap ?? (await tokenAccessOfWorker(run, request, connection)));
  const shared = access ? await fetchSharedFiles(run, access, node.cluster, key) : [];
  const files = readingAhead(run, shared);
  if (phases.runs('control-plane-prepare')) await requireSharedFiles(connection, node.cluster, files);
  const isNewMember = !existing.hasRun && !existing.pods.etcd && phases.runs('control-plane-join/etcd');
  const etcdTag = isNewMember ? await etcdTagToJoin(run, files, node) : undefined;
  return specifyControlPlane(run, { host, node, existing, joins: true, shared, etcdTag, ignoresRecord: phases.alone });
}

async function clusterToJoin(
  run: Run,
  connection: ClusterConnection,
  existing: ExistingControlPlane,
): Promise<Cluster> {
  const known = connection.bootstrap ? undefined : existing.cluster;
  const isFresh = connection.bootstrap ?? known;
  const settings = isFresh ? connection.settings : await fetchClusterSettings(clientOf(run, connection.cluster), run);
  const cluster = known ?? clusterOfStored(settings.clusterConfig ?? {});
  if (cluster.controlPlaneEndpoint || existing.hasRun) return cluster;
  throw new NodebootError(
    'CONFIG_INVALID',
    'This cluster has no controlPlaneEndpoint, so its nodes could not use a second control plane',
    "On the first control plane, run 'nodeboot init --control-plane-endpoint HOST:PORT' with a name that leads to all of them.",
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
