// A control plane on its host. Resources carry the names of their phases under both init and join.
import { certificateKeyPath } from '../cluster/uploaded-certs.ts';
import { daemonOf, replacesControlPlanes } from '../config/group-spec.ts';
import { nodeDocumentOf } from '../config/node-spec.ts';
import { COMMIT_POINT, KUBELET_SERVICE, NODE_CERTIFICATE, memberId, runningId } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import { kubeletServer, localServer } from '../manifests/cluster.ts';
import { imagesOf } from '../manifests/images.ts';
import { certificatePath } from '../manifests/pki-plan.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import type { ClusterConnection } from '../node/inputs.ts';
import { kubeletMove, membershipOf } from '../node/membership.render.ts';
import { type Membership, kubeletHealth, nodeResources } from '../node/node.render.ts';
import { fileResource, idsOf, inPhase, resource } from '../registry/kinds.ts';
import { pullAfterRegistries } from '../runtime/registries/pulls.render.ts';
import { checksumOfKey } from '../state/retired.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import type { Fields } from '../support/data.ts';
import {
  ADMIN_KUBECONFIG,
  CA_CERTIFICATE,
  CONTROL_PLANE_FILE,
  KUBELET_KUBECONFIG,
  STATE_FILE,
} from '../support/paths.ts';
import type { ControlPlaneSpec } from './inputs.ts';
import { certificatesOf, movedFrom, pkiResources } from './pki.render.ts';
import { hasCustomSettings, healthId, newImages, podResources, snapshotBefore } from './pods.render.ts';

// Within this time a component that has a bad flag has shown it, and nobody has used the cluster yet.
const BAD_FLAG_MS = 3000;
// Custom settings take longer to fail. Until init goes on, admin.conf has no rights, so the cluster is still nobody's.
const BAD_SETTING_MS = 30_000;

const MANIFEST_PHASES = ['etcd', 'control-plane', 'control-plane-prepare/control-plane', 'control-plane-join'];

/** The membership of a kubelet whose certificate is signed on this host. */
export function ownMembership(spec: ControlPlaneSpec): Membership {
  const known = spec.host.existing.identity?.access.server;
  const stays = known && !movedFrom(spec).includes(known) && !hasLocalBalancer(spec.node.cluster);
  const server = stays ? known : kubeletServer(spec.node);
  const signer = `${spec.node.cluster.certificatesDir}/ca`;
  const finalize = { phase: 'kubelet-finalize', needs: [KUBELET_KUBECONFIG] };
  return {
    cluster: { server, caPins: [] },
    ownServer: localServer(spec.node),
    // The kubelet config of the whole cluster looks for the CA in the usual place.
    files: [
      resource('file-copy', CA_CERTIFICATE, { source: `${signer}.crt`, needs: [signer] }),
      ...kubeletMove(spec.host, server),
    ],
    certificate: resource('node-certificate', NODE_CERTIFICATE, finalize),
  };
}

/** The first control plane of a cluster. */
export function initResources(spec: ControlPlaneSpec): Resource[] {
  const resources = hostResources(spec, pkiResources(spec), !spec.existing.hasRun, ownMembership(spec));
  const needs = [...idsOf(resources).filter((id) => id.startsWith('/')), healthId('kube-apiserver')];
  const ofNewClusterAfterMs = COMPONENTS.some((name) => hasCustomSettings(spec, name)) ? BAD_SETTING_MS : BAD_FLAG_MS;
  return [...resources, resource('commit-point', COMMIT_POINT, { needs, ofNewClusterAfterMs })];
}

/** A control plane that joins a cluster, or has joined it. */
export function joinResources(spec: ControlPlaneSpec, connection: ClusterConnection): Resource[] {
  const needs = spec.shared.map(({ path }) => path);
  // The keys are written first, since a CA without its key looks like an external CA.
  const keys = needs.filter((path) => path.endsWith('.key'));
  const downloads = spec.shared.map((file) => fileResource(file, { needs: keys.includes(file.path) ? [] : keys }));
  const own = pkiResources(spec, [...needs, connection.caFile.path]);
  const pki = [...inPhase('control-plane-prepare/download-certs', downloads), ...own];
  const membership = membershipOf(spec.host, connection, kubeletServer(spec.node));
  const files = membership.files?.filter(({ id }) => !needs.includes(id));
  const certificate =
    (spec.joining?.signsKubelet && signedHere(spec, membership.certificate)) || membership.certificate;
  const resources = hostResources(spec, pki, false, {
    ...membership,
    files,
    needs,
    certificate,
    ownServer: localServer(spec.node),
  });
  return spec.joinsEtcd ? [...resources, ...etcdMember(spec, needs)] : resources;
}

/** No token gets a control plane's certificate where the control planes approve joins. */
function signedHere(spec: ControlPlaneSpec, requested: Resource | undefined): Resource | undefined {
  const own = pkiResources(spec).find(({ id }) => id === KUBELET_KUBECONFIG) as Resource & Fields;
  const { subject, signer, algorithm, validityMs } = own;
  const fields = { request: undefined, credential: { subject, signer, algorithm, validityMs } };
  return requested && { ...requested, ...fields, needs: spec.shared.map(({ path }) => path) };
}

/** The certificate key, for the daemon to keep the certificates uploaded. A run that gives none, or one from before a rotation, leaves the one that is there. */
function keptKey({ host: { config, mode }, node, retiredKeys }: ControlPlaneSpec): Resource[] {
  const path = certificateKeyPath(node.cluster);
  if (!replacesControlPlanes(daemonOf(config))) return [fileResource({ path, absent: true })];
  const { InitConfiguration: init, JoinConfiguration: join } = config.documents;
  const key = (mode.command === 'init' ? init : join?.controlPlane)?.certificateKey;
  // A daemon that finds the key before the setting deletes it.
  const more = { phase: ['upload-certs', 'control-plane-prepare/download-certs'], needs: [STATE_FILE] };
  return key && !retiredKeys.includes(checksumOfKey(key))
    ? [fileResource({ path, content: `${key}\n`, secret: true }, more)]
    : [];
}

function hostResources(spec: ControlPlaneSpec, pki: Resource[], addons: boolean, membership: Membership): Resource[] {
  const { host, record } = spec;
  // The record makes a host a control plane, and a worker that is only given certificates stays a worker.
  const credentials = host.existing.role === 'worker' ? [] : ['certs', 'kubeconfig', 'control-plane-prepare'];
  const phase = [...credentials, ...MANIFEST_PHASES, 'kubelet-start'];
  // A manifest that came between the kubelet's first look at the folder and its watch would wait 20 s for the next.
  const listening = kubeletHealth(host.kubelet, 0);
  const pods = podResources(spec, [CONTROL_PLANE_FILE, listening.id]);
  const needs = [KUBELET_SERVICE, healthId('kube-apiserver')];
  const resources = [
    imagesFor(spec, pods, addons),
    ...(spec.existing.hasRun ? snapshotBefore(pods) : []),
    resource('record', CONTROL_PLANE_FILE, { phase, record }),
    ...pki,
    ...keptKey(spec),
    ...nodeResources(host, spec.hasStaticPods ? { ...membership, needs: idsOf(pki) } : membership),
    listening,
    kubeletHealth(host.kubelet),
    ...pods,
    resource('heartbeat', 'registered', { phase: 'wait-control-plane', name: host.name, asAdmin: true, needs }),
  ];
  return pullAfterRegistries(host.registries, resources, !host.existing.state);
}

function etcdMember({ host, node, existing, joining }: ControlPlaneSpec, shared: string[]): Resource[] {
  const { certificatesDir: pki } = node.cluster;
  const phase = 'control-plane-join/etcd';
  const replaces = joining?.replacesMember;
  const isHere = existing.hasRun || !!existing.pods.etcd;
  const member = (state: 'checked' | 'learner' | 'voter', needs: string[]): Resource =>
    resource('etcd-member', memberId(state), { state, node, needs, isHere, replaces });
  // The member is added only when its certificates and the kubelet are ready.
  const certificates = [certificatePath('apiserver-etcd-client', pki), ...certificatesOf('etcd', pki)];
  // The lock for removing a dead member is taken with admin.conf.
  if (replaces) certificates.push(ADMIN_KUBECONFIG);
  return inPhase(phase, [
    { ...member('checked', shared), phase: ['check-etcd', phase] },
    member('learner', [memberId('checked'), ...certificates, kubeletHealth(host.kubelet, 0).id]),
    member('voter', [memberId('learner'), runningId('etcd')]),
  ]);
}

/** The images of the pods that are new here, and perhaps of the add-ons. The runtime pulls its own pause image. */
function imagesFor({ host, node, existing }: ControlPlaneSpec, pods: Resource[], withAddons: boolean): Resource {
  const addons = imagesOf(node.cluster).filter(({ name }) => withAddons && ['coredns', 'kube-proxy'].includes(name));
  const images = [...newImages(pods, existing.pods), ...addons.map(({ image }) => image)];
  const socket = host.kubelet.facts.criSocket.value;
  const policy = nodeDocumentOf(host.config).nodeRegistration ?? {};
  const { ignoredChecks } = host.spec;
  // A pod that runs is not stopped before its successor's image is here.
  const phase = ['preflight', ...(existing.hasRun ? MANIFEST_PHASES : [])];
  return resource('image', 'images', { phase, socket, images, policy, ignoredChecks });
}
