import { dirname } from 'node:path';
import type { Documents } from '../config/kinds.ts';
import { ownWalDirOf } from '../backup/restore/etcdutl.render.ts';
import { dataDirOfPod, flagOfPod } from '../manifests/read-pod.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import type { DesiredFile } from '../engine/files.ts';
import { readUnfinished } from '../engine/journal.ts';
import type { Resource } from '../engine/resource.ts';
import type { Files } from '../host/files.ts';
import { isWrittenByNodeboot } from '../kubelet/configuration.render.ts';
import { withoutOpenRcBlock } from '../kubelet/openrc-service.render.ts';
import type { LeavingMember } from '../etcd/leaving.apply.ts';
import { KUBELET_SERVICE } from '../engine/ids.ts';
import { RESOURCE_KINDS, fileResource, inPhase, resource } from '../registry/kinds.ts';
import type { Run } from '../engine/run.ts';
import { readExistingNode } from '../state/existing-node.observe.ts';
import { readPods } from '../state/pods.observe.ts';
import { readRecord } from '../state/record.ts';
import { workOf } from '../state/restored.ts';
import type { State } from '../state/state.ts';
import { checksumOf } from '../support/checksum.ts';
import * as paths from '../support/paths.ts';
import { readSoftwareFootprint } from '../install/footprint.observe.ts';

type ResetSpec = NonNullable<Documents['ResetConfiguration']> & {
  kubeconfig?: string;
  discardsData: boolean;
  uninstalls: boolean;
  /** etcd's data, log and snapshots get this ending, and are not deleted. */
  keptAs?: string;
};

const KUBECONFIGS = ['scheduler', 'controller-manager', 'super-admin', 'admin', 'bootstrap-kubelet', 'kubelet'];

/** What a bake leaves, of which no state knows. */
const BAKED = [paths.MODULES_FILE, paths.SYSCTL_FILE, paths.OPENRC_SCRIPT, paths.KUBELET_UNIT, paths.KUBELET_DROP_IN];

// The folder may be a link to one that holds more, or a mount point.
const STATE_NAMES =
  /^((state|control-plane|data|patches|rejected|turn|journal.*)\.json|first-boot|generations|snapshots|backups|replaced|written|\..*\.nodeboot-\w+)$/;

const WAL_NAMES = /\.(wal|tmp|broken)$/;

/**
 * All that a node is on this host, whoever made it, in the order in which it came to be. A reset removes it from the
 * end: the credentials before the other files and the state last, so one that is cut short leaves no half-joined node.
 */
export async function readFootprint({ host: { target } }: Run, spec: ResetSpec): Promise<Resource[]> {
  // A reset must work on a host whose records are damaged.
  const { state, criSocket } = (await readExistingNode(target).catch(() => undefined)) ?? {};
  const cluster = (await readRecord(target).catch(() => undefined))?.cluster;
  const journal = await readUnfinished(target, RESOURCE_KINDS).catch(() => undefined);
  const pods = await readPods(target);
  const halfMade = journal?.entries.map(({ newData }) => newData).find((path) => typeof path === 'string');
  const dataDir = dataDirOfPod(pods.etcd) ?? cluster?.etcd.local?.dataDir ?? (halfMade && dirname(halfMade));
  const etcdCa = flagOfPod(pods.etcd, 'trusted-ca-file');
  const certificatesDir = etcdCa ? dirname(dirname(etcdCa)) : (cluster?.certificatesDir ?? paths.PKI_FOLDER);

  const folders = [spec.certificatesDir ?? paths.PKI_FOLDER, paths.KUBELET_FOLDER, paths.MANIFESTS_FOLDER];
  if (spec.cleanupTmpDir) folders.unshift(`${paths.KUBERNETES_FOLDER}/tmp`);
  const own = await ownFiles(target, state);
  const ca = state?.inputs.JoinConfiguration?.caCertPath;
  const absent = (path: string): Resource => fileResource({ path, absent: true });
  const member: LeavingMember = { ...spec, kind: 'etcd-member', id: 'etcd-member', pods, dataDir, certificatesDir };
  const socket = spec.criSocket ?? criSocket;
  // Only etcd's own folder goes, and not a snapshot that somebody keeps beside it.
  const { keptAs } = spec;
  const aside = (path: string): Resource => resource('set-aside', path, { path, keptAt: path + keptAs });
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
    ...(spec.uninstalls ? await readSoftwareFootprint(target) : []),
    ...inPhase('remove-etcd-member', dataDir ? etcdAlone : []).map((item) => ({ ...item, onRequest: true })),
    own.some(({ path }) => path.startsWith('/etc/systemd/')) && resource('unit-reload', 'systemd', { units: [] }),
    resource('contents', paths.STATE_FOLDER, { names: STATE_NAMES.source, asOne: true }),
    ...own.map((file) => fileResource(file)),
    ...folders.map((path) => resource('contents', path, {})),
    !!ca && !folders.includes(dirname(ca)) && absent(ca),
    ...KUBECONFIGS.map((name) => absent(`${paths.KUBERNETES_FOLDER}/${name}.conf`)),
    state && (await holdOfDaemon(target)),
    !!dataDir && absent(workOf(dataDir)),
    ...(keptAs ? ['snapshots', 'backups'].map((name) => aside(`${paths.STATE_FOLDER}/${name}`)) : []),
    ...data.map((item) => ({ ...item, phase: 'remove-etcd-member+cleanup-node' })),
    resource('mounts', 'mounts', { folders, flags: spec.unmountFlags ?? [] }),
    resource('sandboxes', 'sandboxes', { socket }),
    { kind: 'service', id: KUBELET_SERVICE },
    { ...member, phase: 'remove-etcd-member' },
  ]);
}

/** The node's files that bear nodeboot's mark or are as it wrote them. Of OpenRC's, only nodeboot's block goes. */
async function ownFiles(files: Files, state: State | undefined): Promise<DesiredFile[]> {
  const { checksums = {} } = state ?? {};
  const own: DesiredFile[] = [];
  for (const path of new Set([
    ...BAKED,
    paths.MOUNTS_DROP_IN,
    paths.OPENRC_MOUNTS_CONF,
    paths.OPENRC_CONF,
    ...Object.keys(checksums),
  ])) {
    const text = (!path.startsWith(`${paths.KUBELET_FOLDER}/`) && (await files.read(path))) || '';
    const isOwn = isWrittenByNodeboot(text) || checksumOf(text) === checksums[path];
    const rest = path === paths.OPENRC_CONF ? withoutOpenRcBlock(text) : isOwn ? '' : text;
    if (rest.length < text.length) own.push(rest ? { path, content: rest } : { path, absent: true });
  }
  return own;
}

/** The config files outlive a reset, and the daemon would join by them again. */
async function holdOfDaemon(files: Files): Promise<Resource | false> {
  const isConfigured = (await files.lstat(paths.DEFAULT_CONFIG)) ?? (await files.list(paths.CONFIG_FOLDER))[0];
  const content = 'This node was reset. While this file exists, the nodeboot daemon does not join a cluster.\n';
  if (!isConfigured || (await files.lstat(paths.NO_JOIN_FILE))) return false;
  return fileResource({ path: paths.NO_JOIN_FILE, content });
}
