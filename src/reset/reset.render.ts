import { dirname } from 'node:path';
import { ownWalDirOf } from '../backup/restore/etcdutl.render.ts';
import type { Documents } from '../config/kinds.ts';
import { BALANCER, KUBELET_SERVICE } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import type { LeavingMember } from '../etcd/leaving.apply.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { fileResource, inPhase, resource } from '../registry/kinds.ts';
import { workOf } from '../state/restored.ts';
import * as paths from '../support/paths.ts';
import type { Footprint } from './footprint.observe.ts';

type ResetSpec = NonNullable<Documents['ResetConfiguration']> & Pick<LeavingMember, 'kubeconfig' | 'discardsData'>;

const KUBECONFIGS = ['scheduler', 'controller-manager', 'super-admin', 'admin', 'bootstrap-kubelet', 'kubelet'];

// The folder may be a link to one that holds more, or a mount point.
const STATE_NAMES =
  /^((state|control-plane|data|patches|files|network|balancer|api-servers|move|rotation|retired|rejected|turn|backup-command|journal.*)\.json|first-boot|rejoin|approves-joins|last-backup|generations|snapshots|backups|replaced|written|\..*\.nodeboot-\w+)$/;

const WAL_NAMES = /\.(wal|tmp|broken)$/;

const NO_JOIN_TEXT = 'This node was reset. While this file exists, the nodeboot daemon does not join a cluster.\n';

/**
 * All that a node is on this host, in the order in which it came to be. A reset removes it from the end: the
 * credentials before the other files and the state last, so a reset that is cut short leaves no half-joined node.
 * With `keptAs`, etcd's data, log and snapshots get that ending, and are not deleted.
 */
export function resetResources(footprint: Footprint, spec: ResetSpec, keptAs?: string): Resource[] {
  const { state, pods, dataDir, certificatesDir, own, registries, software, mayRejoin } = footprint;
  const folders = [spec.certificatesDir ?? paths.PKI_FOLDER, paths.KUBELET_FOLDER, paths.MANIFESTS_FOLDER];
  if (spec.cleanupTmpDir) folders.unshift(`${paths.KUBERNETES_FOLDER}/tmp`);
  const ca = state?.inputs.JoinConfiguration?.caCertPath;
  const absent = (path: string): Resource => fileResource({ path, absent: true });
  const member: LeavingMember = { ...spec, kind: 'etcd-member', id: 'etcd-member', pods, dataDir, certificatesDir };
  const socket = spec.criSocket ?? footprint.criSocket;
  // Only etcd's own folder goes, and not a snapshot that somebody keeps beside it.
  const aside = (path: string): Resource => resource('set-aside', path, { keptAt: path + keptAs });
  const walDir = pods.etcd && ownWalDirOf(pods.etcd);
  const log = walDir && !walDir.startsWith(`${dataDir}/member/`) ? [walDir] : [];
  const data = [
    ...log.map((path) => (keptAs ? aside(path) : resource('contents', path, { names: WAL_NAMES.source, asOne: true }))),
    ...(dataDir ? [(keptAs ? aside : absent)(`${dataDir}/member`)] : []),
  ];
  // By itself, that phase also stops etcd, which would otherwise start again with no data.
  const etcdAlone = [
    absent(paths.DATA_FILE),
    ...data,
    resource('sandboxes', 'etcd', { socket, component: 'etcd' }),
    absent(manifestPath('etcd')),
  ];
  return inPhase('cleanup-node', [
    ...software,
    ...inPhase('remove-etcd-member', dataDir ? etcdAlone : []).map((item) => ({ ...item, onRequest: true })),
    own.some(({ path }) => path.startsWith('/etc/systemd/')) && resource('unit-reload', 'systemd', { units: [] }),
    resource('contents', paths.STATE_FOLDER, { names: STATE_NAMES.source, asOne: true }),
    ...registries,
    ...own.map((file) => fileResource(file)),
    ...folders.map((path) => resource('contents', path, {})),
    !!ca && !folders.includes(dirname(ca)) && absent(ca),
    ...KUBECONFIGS.map((name) => absent(`${paths.KUBERNETES_FOLDER}/${name}.conf`)),
    state && mayRejoin && fileResource({ path: paths.NO_JOIN_FILE, content: NO_JOIN_TEXT }),
    !!dataDir && absent(workOf(dataDir)),
    ...(keptAs ? ['snapshots', 'backups'].map((name) => aside(`${paths.STATE_FOLDER}/${name}`)) : []),
    ...data.map((item) => ({ ...item, phase: 'remove-etcd-member+cleanup-node' })),
    resource('mounts', 'mounts', { folders, flags: spec.unmountFlags ?? [] }),
    { kind: 'balancer', id: BALANCER },
    { kind: 'pod-network', id: 'pod-network' },
    resource('sandboxes', 'sandboxes', { socket, kubeconfig: spec.kubeconfig }),
    { kind: 'service', id: KUBELET_SERVICE },
    { ...member, phase: 'remove-etcd-member' },
  ]);
}
