// The node that a rollback would make, and why going back there would not be safe.
import { isDeepStrictEqual } from 'node:util';
import { findCertificates } from '../../certs/inventory.observe.ts';
import { askCluster } from '../../cluster/admin-api.ts';
import type { Config } from '../../config/config.ts';
import { asStored } from '../../config/stored.ts';
import { clusterOfStored } from '../../control-plane/existing.observe.ts';
import { type DesiredFile, diffFile, textAt } from '../../engine/files.ts';
import type { Contents, Numbered } from '../../engine/generations.ts';
import { checksumAt } from '../../engine/journal.ts';
import type { Run } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import { versionOptionOf } from '../../install/software.ts';
import { isStored } from '../../install/store.observe.ts';
import { folderOf, releaseOfFile } from '../../install/store.ts';
import type { Api } from '../../kube/api.ts';
import { fetchClusterSettings } from '../../kube/settings.observe.ts';
import { minorOf } from '../../kubelet/version.ts';
import { CLUSTER_SETTINGS, KUBELET_SETTINGS } from '../../manifests/config-maps.render.ts';
import { isSamePod } from '../../manifests/edits.ts';
import { flagOfPod, versionOfPod } from '../../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../../manifests/static-pod.render.ts';
import { isOlder } from '../../manifests/version-label.ts';
import { detectKubelet } from '../../node/detect/kubelet.observe.ts';
import { readRunningNode } from '../../node/running-node.observe.ts';
import { hasExpired, isOutOfDate } from '../../pki/cluster-pki.ts';
import { parseCertificates } from '../../pki/inspect.ts';
import { adminClient } from '../../state/admin.ts';
import { readExistingNode } from '../../state/existing-node.observe.ts';
import { nodeClient } from '../../state/identity.ts';
import { type Pods, readPods } from '../../state/pods.observe.ts';
import { dig, digString, parseJson } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { type Finding, fail, fatal, unknown, warn } from '../../support/findings.ts';
import { BALANCER_FILE, CONTROL_PLANE_FILE, PKI_FOLDER, STATE_FILE } from '../../support/paths.ts';
import { silentReporter } from '../../support/reporter.ts';
import { type LiveCluster, kubeletsOf, otherApiServers, readLiveCluster } from '../cluster.observe.ts';
import { type Running, SKEW_CHECK, checkOlderReader, checkSkew } from '../skew.ts';
import { type Restoration, changeToUndo, filesToRestore, isRecord, podsIn } from './rollback.render.ts';

/** `changes` are those to take back, oldest first. */
export async function observeRollback(run: Session, config: Config, changes: Numbered[]): Promise<Restoration> {
  const { target } = run.host;
  const existing = await readExistingNode(target);
  const present = await readPods(target);
  // A host that has only had its software installed has no certificate.
  const { certificatesDir } =
    existing.state || existing.identity ? await findCertificates(config, run) : { certificatesDir: PKI_FOLDER };
  const running = await readRunningNode(run, existing, certificatesDir);
  if (!running) throw new NodebootError('SERVICE_ERROR', 'No init system is running', 'Run this on the node itself.');
  const all = changeToUndo(changes, certificatesDir);
  const files = filesToRestore(all.files, present, certificatesDir);
  const edited = await findEditedSince(run, { ...all, files }, present);
  return { ...running, files, present, edited, nodeName: existing.nodeName ?? '' };
}

/** The files that are neither as the change left them nor as they were before it. */
async function findEditedSince(session: Session, { files, written }: Contents, present: Pods): Promise<string[]> {
  const earlier = podsIn(files);
  const back = COMPONENTS.filter((name) => isSamePod(earlier[name] ?? {}, present[name] ?? {})).map(manifestPath);
  const { target } = session.host;
  // A rollback that was killed may have left a temporary manifest.
  const ofKilled = session.unfinished()?.entries.flatMap((entry) => entry.written) ?? [];
  const edited: string[] = [];
  for (const file of files.filter(({ path }) => !isRecord(path) && !back.includes(path))) {
    const checksum = await checksumAt(target, file.path);
    const isOwn = !checksum || written?.[file.path]?.includes(checksum) || ofKilled.includes(checksum);
    if (!isOwn && (await diffFile(target, file)).length > 0) edited.push(file.path);
  }
  return edited;
}

/** `newest` is the newest API server that has run here. */
export async function checkRollback(
  run: Run,
  node: Restoration,
  newest: string,
  overwriteEdits = false,
): Promise<Finding[]> {
  const earlier = podsIn(node.files)['kube-apiserver'];
  const present = node.present['kube-apiserver'];
  const version = versionOfPod(earlier);
  const hint = 'To replace it and save a copy, add --overwrite-edits.';
  const edits = node.edited.map((path) =>
    fatal('Edits', `${path} has changed since, and going back would lose that`, hint),
  );
  const checkFile = (file: DesiredFile) => (releaseOfFile(file) ? checkRelease : checkLifetime)(run, file);
  return [
    ...(overwriteEdits ? [] : edits),
    ...(await Promise.all(node.files.map(checkFile))).flat(),
    ...(await checkEndpoint(run, node.files)),
    ...checkBalancer(node.files),
    ...(version ? checkOlderReader(version, newest, flagOfPod(present, 'min-compatibility-version')) : []),
    ...(version && version !== versionOfPod(present) ? await checkNeighbours(run, version, node) : []),
  ];
}

async function checkRelease({ host }: Run, file: DesiredFile): Promise<Finding[]> {
  const release = releaseOfFile(file)!;
  if (await isStored(host.target, release)) return [];
  const hint = `Install that version with 'nodeboot install ${versionOptionOf(release.name)} ${release.version}'.`;
  return [fatal('Software', `The earlier ${file.path} led to ${folderOf(release)}, which is gone or damaged`, hint)];
}

async function checkLifetime({ host }: Run, file: DesiredFile): Promise<Finding[]> {
  const leadsToFile = 'linkTo' in file && (await host.target.stat(file.linkTo))?.type === 'file';
  const text = 'content' in file ? file.content : (leadsToFile && (await host.target.read(file.linkTo))) || '';
  const embedded = /client-certificate-data: (\S+)/.exec(text)?.[1];
  const [certificate] = parseCertificates(embedded ? Buffer.from(embedded, 'base64').toString() : text);
  if (!certificate || !isOutOfDate(certificate)) return [];
  const fault = hasExpired(certificate) ? 'has expired' : 'is not yet valid';
  return [fatal('Certificates', `The earlier ${file.path} ${fault}`, 'Make the change that you want anew.')];
}

async function checkEndpoint({ host }: Run, files: DesiredFile[]): Promise<Finding[]> {
  const texts = [textAt(files, CONTROL_PLANE_FILE), await host.target.read(CONTROL_PLANE_FILE)];
  const [earlier, present] = texts.map((text) => digString(parseJson(text ?? ''), 'cluster', 'controlPlaneEndpoint'));
  if (!texts[0] || !present || earlier === present) return [];
  const message = `The cluster did not have the endpoint ${present} then, and nodes that use it would be cut off`;
  return [fail('Endpoint', message, 'If none has joined through it, ignore this check.')];
}

/** kube-proxy has one address for all nodes, so no node can go back by itself. */
function checkBalancer(files: DesiredFile[]): Finding[] {
  if (!files.some((file) => file.path === BALANCER_FILE && 'absent' in file)) return [];
  const hint = "'nodeboot rollout undo' takes the whole cluster back.";
  return [fatal('Endpoint', 'This node did not have the local balancer then, and kube-proxy would be cut off', hint)];
}

const ANSWERS_WITHIN_MS = 10_000;

/** Whether the rest of the cluster allows an older API server. An API server that is down does not stop a rollback. */
async function checkNeighbours(run: Run, version: string, { nodeName: name, files }: Restoration): Promise<Finding[]> {
  const restored = files.map(releaseOfFile).find((release) => release?.name === 'kubelet')?.version;
  const own = { name, version: restored ?? (await detectKubelet(run.host, undefined)).facts.kubeletVersion.value };
  const read = (api: Api, signal: AbortSignal): Promise<LiveCluster> =>
    readLiveCluster({ ...run, signal, reporter: silentReporter }, api);
  const asked = await askCluster(run, adminClient(run), read, ANSWERS_WITHIN_MS);
  if (!asked) {
    const ofOwn = checkSkew(version, { apiServers: [], kubelets: [own] }).filter(({ outcome }) => outcome === 'fail');
    return [...ofOwn, unknown(SKEW_CHECK, 'The API server does not answer, so the other nodes are not checked')];
  }

  // Another control plane's kubelet goes back together with its own API server, in that host's own rollback.
  const servers = otherApiServers(asked.answer, name);
  const isWithItsServer = (kubelet: Running): boolean =>
    servers.some((server) => server.name === kubelet.name && minorOf(kubelet.version) <= minorOf(server.version));
  // This node's kubelet may not have been restarted since it was installed.
  const kubelets = kubeletsOf(asked.answer)
    .filter((item) => !isWithItsServer(item))
    .map((item) => (item.name === name && (restored || isOlder(item.version, own.version)) ? own : item));
  const neighbours = { apiServers: servers, kubelets };
  const others = neighbours.apiServers.filter((server) => server.version !== version).map((server) => server.name);
  const reminder = warn(SKEW_CHECK, `Not at ${version}: ${others.join(', ')}`, "Run 'nodeboot rollback' there too.");
  return [...checkSkew(version, neighbours), ...(others.length > 0 ? [reminder] : [])];
}

/** The cluster's settings that a node keeps a copy of, each with its ConfigMap and the place of the copy. */
const COPIES = [
  { name: 'kubelet', map: KUBELET_SETTINGS, path: STATE_FILE, field: ['baseConfig'] },
  { name: 'cluster', map: CLUSTER_SETTINGS, path: CONTROL_PLANE_FILE, field: ['cluster'] },
  { name: 'version', map: CLUSTER_SETTINGS, path: STATE_FILE, field: ['clusterConfig', 'kubernetesVersion'] },
];

/** Warns if the node goes back to older settings than the cluster's, unless the rollback takes those back too. */
export async function checkStoredSettings(run: Run, { files }: Restoration, changes: Contents[]): Promise<Finding[]> {
  const takenBack = changes.flatMap(({ resources = [] }) => resources.map(({ id }) => id));
  const restored = new Map<string, unknown>();
  for (const { path, field, name } of COPIES.filter(({ map }) => !takenBack.includes(map))) {
    const texts = [textAt(files, path), await run.host.target.read(path)];
    const [earlier, present] = texts.map((text) => dig(parseJson(text ?? ''), ...field));
    if (earlier && !isDeepStrictEqual(earlier, present)) restored.set(name, earlier);
  }
  if (restored.size === 0) return [];

  const asked = await askCluster(run, nodeClient(run), (api, signal) =>
    fetchClusterSettings(api, { signal, reporter: silentReporter }),
  );
  const { kubeletConfig: kubelet, clusterConfig } = asked?.answer ?? {};
  const cluster = clusterConfig && asStored(clusterOfStored(clusterConfig));
  const stored = { kubelet, cluster, version: dig(cluster, 'kubernetesVersion') };
  if ([...restored].every(([name, earlier]) => isDeepStrictEqual(earlier, dig(stored, name)))) return [];
  const message = `The cluster ${asked ? 'still has' : 'may still have'} the newer settings, which the next join, upgrade or rollout brings to a node`;
  return [warn('ClusterSettings', message, "'nodeboot rollout undo' takes the whole cluster back.")];
}
