import { createNodeKey, requestCertificate } from '../../cluster/csr.ts';
import { fetchClusterSettings } from '../../cluster/settings.ts';
import type { DiscoverySpec } from '../../config/discovery-spec.ts';
import type { Phases } from '../../config/phases.ts';
import type { RunSpec } from '../../config/run-spec.ts';
import { checkControlPlane } from '../../control-plane/check.ts';
import { type Cluster, type ControlPlane, kubeletServer } from '../../control-plane/cluster.ts';
import { CREDENTIAL_NAMES, planPki } from '../../control-plane/pki-plan.ts';
import { COMPONENTS } from '../../control-plane/static-pod.ts';
import { detectNodeName } from '../../detect/detect.ts';
import { type ReadFile, completePki } from '../../pki/cluster-pki.ts';
import { pinsOf } from '../../pki/inspect.ts';
import type { DesiredFile } from '../../plan/changes.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { lastByKey } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { inBackground } from '../../support/waiting.ts';
import { adminAccess, localAccess } from '../control-plane/admin.ts';
import { asDesired, readingAhead, renderPods } from '../control-plane/files.ts';
import { prepareHost, pullForLaunch, takeOver, withoutUpgrade } from '../control-plane/host.ts';
import type { Launch } from '../control-plane/launch.ts';
import { markNode, taintsOf } from '../control-plane/mark.ts';
import { controlPlaneCheck, placeNode } from '../control-plane/place.ts';
import { type Present, clusterOfStored, findPresent } from '../control-plane/present.ts';
import { type ControlPlaneRecord, saveRecord } from '../control-plane/record.ts';
import { rehearsalApi } from '../control-plane/rehearsal.ts';
import { credentialFiles, kubeconfigFile, servingFiles } from '../node/credentials.ts';
import { awaitReady } from '../node/node-object.ts';
import type { NodeRequest } from '../node/survey.ts';
import { type JudgedNode, vetNode } from '../node/vet.ts';
import type { Run } from '../run.ts';
import { admit } from './admission.ts';
import { type Contact, hangUp, prepareContact, reasonToRestart } from './contact.ts';
import { rehearseStart, startControlPlane } from './control-plane-start.ts';
import { type EtcdContact, contactEtcd } from './etcd-member.ts';
import { fetchSharedFiles, requireSharedFiles } from './shared-files.ts';
import { caFile } from './trust.ts';

/** A control-plane join, as far as it is decided before the host is changed. */
export interface Joining {
  request: NodeRequest;
  phases: Phases;
  contact: Contact;
  present: Present;
  node: ControlPlane;
  kubelet: JudgedNode;
  /** Reads the host as it will be with its certificates. */
  read: ReadFile;
}

export async function joinControlPlane(
  run: Run,
  request: NodeRequest,
  transaction: Transaction,
  discovery: DiscoverySpec,
  runSpec: RunSpec,
  phases: Phases,
): Promise<void> {
  const name = detectNodeName(run.host, request.spec.given.nodeName).value;
  const reachCluster = await prepareContact(run, discovery, request.past, name);
  const present = await findPresent(run, true);
  const contacting = inBackground(reachCluster());
  let etcd: EtcdContact | undefined;
  try {
    const { node, kubelet } = await examine(run, request, present, contacting, runSpec);
    const contact = await contacting;
    await admit(run, request, kubelet, contact);
    const { files, read } = await makePki(run, request, contact, node, phases);
    const joining = { request, phases, contact, present, node, kubelet, read };

    const components = COMPONENTS.filter((component) =>
      phases.runs(component === 'etcd' ? 'control-plane-join/etcd' : 'control-plane-prepare/control-plane'),
    );
    const pods = await renderPods(run, components, { node, present: present.pods, patches: request.patches, read });
    const wanted = withoutUpgrade(run, pods, present, phases);
    const launch: Launch = { node, criSocket: kubelet.facts.criSocket.value, wanted, present: present.pods };
    // A whole run writes the API server's manifest only when etcd has its vote.
    const isMember = present.hasRun && present.pods['kube-apiserver'] && !phases.alone;
    if (node.cluster.etcd.local && !isMember && (wanted.etcd || phases.runs('check-etcd'))) {
      etcd = await run.timed('etcd', () => contactEtcd(run, node, present, read));
    }
    if (phases.runs('preflight') && !runSpec.dryRun) await pullForLaunch(run, request, launch, false);
    if (phases.alone && (phases.runs('preflight') || phases.runs('check-etcd'))) return;

    const isFirst = await takeOver(transaction, present);
    // A control plane that kubeadm made has the taints that its administrator wants.
    const taints = present.record ? present.record.taints : present.hasRun ? taintsOf(request) : undefined;
    const record: ControlPlaneRecord = { applied: {}, ...present.record, version: 1, cluster: node.cluster, taints };
    await saveRecord(run.host.target, transaction, record);
    launch.kubelet = await writeFiles(run, transaction, joining, files, discovery, runSpec);
    const start = runSpec.dryRun ? rehearseStart : startControlPlane;
    await run.timed('start', () => start(run, transaction, joining, launch, wanted.etcd && etcd, isFirst));
    await transaction.commit();
    await finish(run, transaction, joining, launch, record, runSpec);
  } finally {
    etcd?.etcd.close();
    hangUp(contacting);
  }
}

async function examine(
  run: Run,
  request: NodeRequest,
  present: Present,
  contacting: Promise<Contact>,
  { dryRun }: RunSpec,
): Promise<Pick<Joining, 'node' | 'kubelet'>> {
  const given = request.config.documents.JoinConfiguration?.controlPlane;
  // Until the cluster has answered, the host is judged as any node's.
  let node: ControlPlane | undefined;
  const decide = async (facts: JudgedNode['facts']): Promise<Contact['settings']> => {
    const contact = await contacting;
    const cluster = await clusterOf(run, contact, present);
    const placed = await placeNode(run, cluster, {
      facts,
      present,
      given: given?.localAPIEndpoint,
      mayAssume: false,
      mayMove: false,
    });
    checkControlPlane(placed);
    node = placed;
    return contact.settings;
  };
  const checks = [controlPlaneCheck(run, () => node, present, given?.certificateKey !== undefined)];
  const kubelet = await vetNode(run, request, decide, { checks, patient: !dryRun });
  return { node: node!, kubelet };
}

async function clusterOf(run: Run, contact: Contact, present: Present): Promise<Cluster> {
  const stored = async (): Promise<Cluster> =>
    clusterOfStored((contact.isNew ? contact.settings : await fetchClusterSettings(contact.api, run)).clusterConfig);
  const cluster = (!contact.isNew && present.cluster) || (await stored());
  if (cluster.controlPlaneEndpoint) return cluster;
  throw new NodebootError(
    'CONFIG_INVALID',
    'This cluster has no controlPlaneEndpoint, so its nodes could not use a second control plane',
    "On the first control plane, run 'nodeboot init --control-plane-endpoint HOST:PORT' with a name that leads to all of them.",
  );
}

async function makePki(
  run: Run,
  { config }: NodeRequest,
  contact: Contact,
  node: ControlPlane,
  phases: Phases,
): Promise<{ files: DesiredFile[]; read: ReadFile }> {
  const key = config.documents.JoinConfiguration?.controlPlane?.certificateKey;
  const downloads = key && contact.isNew && phases.runs('control-plane-prepare/download-certs');
  const shared = downloads ? await fetchSharedFiles(run, contact, node.cluster, key) : [];
  const withShared = readingAhead((path) => run.host.target.read(path), shared);
  const own: string[] = CREDENTIAL_NAMES.filter(
    (name) =>
      !['super-admin.conf', 'kubelet.conf'].includes(name) &&
      phases.runs(`control-plane-prepare/${name.endsWith('.conf') ? 'kubeconfig' : 'certs'}`),
  );
  if (phases.runs('control-plane-prepare')) await requireSharedFiles(contact, node.cluster, withShared);
  const made =
    own.length > 0
      ? await run.timed('keys', () => completePki(planPki(node), withShared, (name) => own.includes(name)))
      : [];
  return { files: [...shared, ...made].map(asDesired), read: readingAhead(withShared, made) };
}

async function writeFiles(
  run: Run,
  transaction: Transaction,
  { request, phases, contact, node, kubelet }: Joining,
  pki: DesiredFile[],
  discovery: DiscoverySpec,
  { dryRun }: RunSpec,
): Promise<Launch['kubelet']> {
  if (!phases.runs('kubelet-start')) return prepareHost(run, transaction, request, undefined, { files: pki });
  const { target } = run.host;
  const cluster = contact.isNew ? { server: kubeletServer(node), ca: contact.cluster.ca } : contact.cluster;
  const credentials = async (): Promise<DesiredFile[]> => {
    if (!contact.isNew) return request.past.identity?.needsKubeconfig ? [kubeconfigFile(cluster)] : [];
    if (dryRun) return credentialFiles(cluster, '', '');
    run.reporter.step("Requesting the node's certificate");
    const nodeKey = await createNodeKey(node.nodeName);
    const certificate = await run.timed('certificate', () => requestCertificate(contact.api, nodeKey, run));
    return credentialFiles(cluster, certificate, nodeKey.key);
  };
  const ca = await caFile(target, discovery.caCertPath, contact.cluster.ca, request.spec.ignoredChecks);
  const files = [ca, ...pki, ...(await servingFiles(target, kubelet)), ...(await credentials())];
  return prepareHost(run, transaction, request, kubelet, {
    files: lastByKey(files, ({ path }) => path),
    cluster: { server: cluster.server, caPins: pinsOf(cluster.ca) },
    restartReason: reasonToRestart(contact),
  });
}

async function finish(
  run: Run,
  transaction: Transaction,
  { request, phases, node, kubelet, read }: Joining,
  launch: Launch,
  record: ControlPlaneRecord,
  runSpec: RunSpec,
): Promise<void> {
  const marks = phases.runs('control-plane-join/mark-control-plane');
  if (!marks && (phases.alone || !phases.runs('kubelet-start'))) return;
  const admin = await adminAccess(read);
  const isUp = phases.runs('wait-control-plane') && !runSpec.dryRun;
  const real = run.connect(isUp ? localAccess(admin, { ...launch.present, ...launch.wanted }) : admin);
  const api = runSpec.dryRun ? rehearsalApi(node, real) : real;
  try {
    await markNode(run, api, request, {
      nodeName: node.nodeName,
      rendered: kubelet,
      marks,
      earlier: phases.alone ? undefined : record.taints,
    });
    if (marks) await saveRecord(run.host.target, transaction, { ...record, taints: taintsOf(request) });
    await transaction.commit();
    if (runSpec.wait === 'ready' && !runSpec.dryRun) await awaitReady(run, api, node.nodeName, undefined);
  } finally {
    api.close();
  }
}
