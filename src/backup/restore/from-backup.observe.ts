import { nodeDocumentOf } from '../../config/node-spec.ts';
import { chooseEndpoint } from '../../control-plane/api-endpoint.observe.ts';
import { readingAhead, specifyControlPlane } from '../../control-plane/control-plane.observe.ts';
import type { ControlPlaneSpec } from '../../control-plane/inputs.ts';
import { controlPlaneCheck } from '../../control-plane/preflight.observe.ts';
import type { Run } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import { askMembers, temporaryCredential } from '../../etcd/members.observe.ts';
import type { EtcdMember } from '../../etcd/members.ts';
import { readStoredMembers } from '../../etcd/stored-members.observe.ts';
import { hasAddress } from '../../host/addresses.ts';
import type { Files } from '../../host/files.ts';
import type { Facts } from '../../kubelet/facts.ts';
import type { ControlPlane } from '../../manifests/cluster.ts';
import { readEncryption } from '../../manifests/encryption.ts';
import { dataDirOfPod } from '../../manifests/read-pod.ts';
import { detectHost } from '../../node/detect/host.observe.ts';
import type { Check } from '../../node/inputs.ts';
import { runPreflight } from '../../node/preflight/preflight.observe.ts';
import { requestNode } from '../../node/request.observe.ts';
import { pinsOf } from '../../pki/inspect.ts';
import { readExistingNode } from '../../state/existing-node.observe.ts';
import { type Pods, readPods } from '../../state/pods.observe.ts';
import { readRestoreNote } from '../../state/restored.ts';
import { readRetired } from '../../state/retired.ts';
import { familyOf } from '../../support/address.ts';
import { checksumOf } from '../../support/checksum.ts';
import { NodebootError } from '../../support/errors.ts';
import type { Finding } from '../../support/findings.ts';
import { SUPER_ADMIN_KUBECONFIG } from '../../support/paths.ts';
import { type FileWithContent, caPinsOf, podsOf } from '../format.ts';
import type { Backup } from '../read.observe.ts';
import { checkNoneAlive, checkNotCorrupt, checkSameCluster, checkSpace, otherMembers } from './checks.observe.ts';
import { movedFiles } from './move.render.ts';
import { type RestoreSettings, restoredConfig } from './node-config.render.ts';
import { withoutRotated } from './rotated.observe.ts';

export interface ObservedRestore {
  spec: ControlPlaneSpec;
  /** Those of the backup's that this host is to get. */
  files: FileWithContent[];
  /** The members that the restored etcd does not have. */
  others: EtcdMember[];
  /** When etcd's data here was made from this very backup, if it was and is to stay. */
  restoredAt?: string;
}

export async function observeRestore(
  session: Session,
  whole: Backup,
  given: RestoreSettings,
): Promise<ObservedRestore> {
  const { target, system } = session.host;
  const { cluster } = whole.record;
  const [present, { state, identity }] = await Promise.all([readPods(target), readExistingNode(target)]);
  const { caPins: retired } = await readRetired(target);
  if (!caPinsOf(whole.files, cluster.certificatesDir).some((pin) => retired.includes(pin)))
    refuseOtherCluster(whole, [await target.read(`${cluster.certificatesDir}/ca.crt`), identity?.access.ca]);
  const backup = { ...whole, files: await withoutRotated(session, whole) };
  const dataDir = dataDirOfPod(podsOf(backup.files).etcd);
  const note = dataDir && !given.again ? await readRestoreNote(target, dataDir) : undefined;
  const restoredAt = note?.checksum === backup.checksum ? note.restoredAt : undefined;

  // The patches may be among the files to come.
  const config = restoredConfig(system, backup, state, given);
  const files = withPatches(session.host.files, nodeDocumentOf(config).patches?.directory, backup.files);
  const asked = await requestNode({ ...session, host: { ...session.host, files } }, config, 'control-plane');
  const ignoredChecks = [...asked.spec.ignoredChecks, ...(given.ignorePreflightErrors ?? [])];
  const request = { ...asked, spec: { ...asked.spec, ignoredChecks } };
  const stored = (await readStoredMembers(session, dataDirOfPod(present.etcd))) ?? [];
  const others = otherMembers(session, [...backup.members, ...stored], present);
  const checkEtcd = async (node: ControlPlane): Promise<Finding[]> => {
    if (!dataDir) return [];
    const reading = { ...session, ...readingAhead(session, backup.files) };
    const credential = await temporaryCredential(reading, node, 'apiserver-etcd-client', 'etcd/ca');
    const answers = await askMembers(reading, others, cluster.certificatesDir, credential);
    return [
      await checkSameCluster(session, backup),
      checkNoneAlive(answers),
      ...checkNotCorrupt(backup.doubts),
      await checkSpace(session, dataDir, 2 * (backup.snapshotBytes ?? 0)),
    ];
  };
  const detected = await detectHost(session, request);
  const choosing = chooseAddress(session, backup, { facts: detected.facts, present, given }).then((node) => {
    const kubeletConfig = restoredAt ? request.existing.settings.kubeletConfig : undefined;
    const settings = { kubeletConfig: kubeletConfig ?? backup.state.baseConfig, clusterConfig: { ...cluster } };
    // Data that is here is set aside, and the files of an external etcd are in the backup.
    const ofHost = controlPlaneCheck(session, node, { pods: present, hasRun: false }, true);
    const checkHost: Check = async (context) =>
      (await ofHost(context)).filter(({ check }) => !check.startsWith('DirAvailable'));
    return { node, settings, checks: restoredAt ? [] : [checkHost, () => checkEtcd(node)] };
  });
  const host = await runPreflight(session, request, detected, choosing);
  const { node } = await choosing;

  const all = movedFiles(backup, node);
  const existing = { pods: podsOf(all), record: backup.record, cluster, hasRun: true, stored: 'present' as const };
  const spec = await specifyControlPlane({ ...session, env: {} }, { host, node, existing, shared: all });
  const isSuperAdminRetired = !all.some(({ path }) => path === SUPER_ADMIN_KUBECONFIG);
  const wanted = await filesToWrite(session, all);
  const keys = restoredAt ? [] : await keysToKeep(session, present, wanted);
  return { spec: { ...spec, isSuperAdminRetired }, files: [...keys, ...wanted], others, restoredAt };
}

function refuseOtherCluster({ record, files, path }: Backup, ownCas: (string | undefined)[]): void {
  const wanted = caPinsOf(files, record.cluster.certificatesDir);
  for (const own of ownCas.map((ca) => pinsOf(ca ?? ''))) {
    if (own.length === 0 || own.some((pin) => wanted.includes(pin))) continue;
    const hint = "To restore it here all the same, run 'nodeboot reset' first. Nothing was changed.";
    throw new NodebootError('OTHER_IDENTITY', `This host has another cluster's CA than ${path} does`, hint);
  }
}

/** As much of the host's files as `readPatches` looks at, once the backup's patches are in their folder. */
function withPatches(files: Files, folder: string | undefined, coming: FileWithContent[]): Files {
  const patches = coming.filter(({ path }) => path.startsWith(`${folder}/`));
  const namesIn = (inner: string): string[] =>
    patches.flatMap(({ path }) => (path.startsWith(`${inner}/`) ? path.slice(inner.length + 1).split('/')[0]! : []));
  const stat: Files['stat'] = async (path) =>
    path === folder || namesIn(path).length > 0
      ? { type: 'folder', mode: 0o755, modifiedAt: 0, size: 0 }
      : files.lstat(path);
  return {
    ...files,
    stat,
    lstat: stat,
    list: async (inner) => [...new Set([...(await files.list(inner)), ...namesIn(inner)])].sort(),
    async readBytes(path, limit) {
      const patch = patches.find((file) => file.path === path);
      return patch ? Buffer.from(patch.content) : files.readBytes(path, limit);
    },
  };
}

async function chooseAddress(
  run: Run,
  backup: Backup,
  { facts, present, given }: { facts: Facts; present: Pods; given: RestoreSettings },
): Promise<ControlPlane> {
  const isNew = !present['kube-apiserver'];
  const advertiseAddress =
    given.advertiseAddress ?? (isNew && hasAddress(run.host.system, backup.address) ? backup.address : undefined);
  const choice = {
    facts,
    pods: present,
    given: { advertiseAddress, bindPort: backup.port },
    mayMove: isNew,
  };
  const node = await chooseEndpoint(run, backup.record.cluster, choice);
  if (familyOf(node.address) === familyOf(backup.address)) return node;
  const message = `The backup is of a control plane at ${backup.address}, and ${node.address} is of the other IP family`;
  throw new NodebootError('CONFIG_INVALID', message, 'Name an address with --apiserver-advertise-address.');
}

/** A host keeps the certificates, keys and other static pods that it has, unless they are damaged. */
async function filesToWrite({ host: { target } }: Run, files: FileWithContent[]): Promise<FileWithContent[]> {
  const isWanted = async ({ path, content, goesWithData }: FileWithContent): Promise<boolean> => {
    const present = await target.read(path);
    return goesWithData || !present || (content.includes('-----END') && !present.includes('-----END'));
  };
  const wanted = await Promise.all(files.map(isWanted));
  return files.filter((_, index) => wanted[index]);
}

/** The data that is set aside needs the encryption config that goes with it, for as long as it is kept. */
async function keysToKeep(run: Run, present: Pods, coming: FileWithContent[]): Promise<FileWithContent[]> {
  const { hostPath: path, text: content } = (await readEncryption(present['kube-apiserver'], run.host.target)) ?? {};
  if (!content || !coming.some((file) => file.path === path && file.content !== content)) return [];
  const kept = `${path}.before-${checksumOf(content).slice(0, 8)}`;
  run.reporter.warn(
    `The backup has another ${path}. The present one is kept as ${kept}, since etcd's present data needs it.`,
    'FILE_REPLACED',
  );
  return [{ path: kept, content, mode: 0o600, goesWithData: true }];
}
