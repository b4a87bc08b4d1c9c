// What a control plane notes of its data after each run, and how its kubelet is kept from starting etcd without that.
import { configMapPath } from '../kube/objects.ts';
import { mountsOfPod } from '../manifests/mounts.ts';
import { dataDirOfPod, walDirOfPod } from '../manifests/read-pod.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { findMountOf } from '../host/mounts.observe.ts';
import { WRITTEN_BY_NODEBOOT } from '../kubelet/configuration.render.ts';
import { pinsOf } from '../pki/inspect.ts';
import type { Run } from '../engine/run.ts';
import { type DataRecord, readDataRecord, stampPathOf } from '../state/data-record.ts';
import { type Pods, readPods } from '../state/pods.observe.ts';
import { notePathOf } from '../state/restored.ts';
import { stateText } from '../state/state.ts';
import { CA_CERTIFICATE, DATA_CHECK_SCRIPT, DATA_FILE, STATE_FOLDER } from '../support/paths.ts';
import { shellWord } from '../support/shell.ts';
import { writeIfChanged, requireMounts } from '../node/required-mounts.apply.ts';
import { askFor } from '../cluster/admin-api.ts';
import { askClusterId, findDataFault, findMountFault } from '../etcd/cluster-identity.observe.ts';

export async function recordData(run: Run): Promise<void> {
  const { target } = run.host;
  const pods = await readPods(target);
  const dataDir = dataDirOfPod(pods.etcd);
  const walDir = walDirOfPod(pods.etcd);
  const known = await readDataRecord(target);
  // With etcd's manifest moved away, as for maintenance, the record stays as it is.
  if (dataDir ? !(await target.stat(`${dataDir}/member`)) : known?.dataDir) return;
  if ((await findMountFault(run)) ?? (await findDataFault(run))) return;
  const isStamped = !dataDir || (await target.stat(stampPathOf(dataDir))) !== undefined;
  const clusterId = known && isStamped ? known.clusterId : await askNewId(run);
  if (!clusterId) return;

  const folders = [dataDir ?? [], walDir ?? []].flat();
  const mounts = await Promise.all(folders.map((folder) => findMountOf(target, folder)));
  const record: DataRecord = {
    version: 1,
    clusterId,
    caPins: pinsOf((await target.read(CA_CERTIFICATE)) ?? ''),
    dataDir,
    mounts: [...new Set(mounts.flatMap((mount) => mount ?? []))],
  };
  await target.makeFolder(STATE_FOLDER, 0o700);
  await writeIfChanged(run, DATA_FILE, stateText(record), 0o600);
  if (dataDir) {
    await writeIfChanged(run, stampPathOf(dataDir), `${clusterId}\n`, 0o600);
    await writeIfChanged(run, DATA_CHECK_SCRIPT, renderCheck(record, dataDir, pods), 0o600);
  }
  const volumes = Object.values(pods).flatMap(mountsOfPod);
  await requireMounts(run, [...folders, ...volumes.map(({ hostPath }) => hostPath)], folders);
}

/** A cluster without settings is one that etcd has founded by itself, on a folder that was empty. */
async function askNewId(run: Run): Promise<string | undefined> {
  const settings = await askFor(run, configMapPath('kube-system', 'kubeadm-config'));
  return settings?.answer ? askClusterId(run) : undefined;
}

/** The same decisions as in etcd/cluster-identity.observe.ts, for a boot at which nodeboot does not run. */
function renderCheck({ mounts }: DataRecord, dataDir: string, { etcd = {} }: Pods): string {
  const volume = mountsOfPod(etcd).find(({ hostPath }) => `${dataDir}/`.startsWith(hostPath.replace(/\/*$/, '/')));
  const [member, stamp, note] = [`${dataDir}/member`, stampPathOf(dataDir), notePathOf(dataDir)].map(shellWord);
  const isMounted = (mount: string): string =>
    `grep -qF ${shellWord(` ${mount.replaceAll(' ', '\\040')} `)} /proc/self/mountinfo || refuse ${shellWord(`${mount} is not mounted`)}\n`;
  return `${WRITTEN_BY_NODEBOOT}\
# It runs before the kubelet starts. On a folder without its data, etcd would found a new cluster.
refuse() { echo "Error: $1, so the kubelet must not start etcd. See 'nodeboot status'." >&2; exit 1; }
[ -e ${DATA_FILE} ] || exit 0
sed -n 's/^ *path: *//p' ${manifestPath('etcd')} 2>/dev/null | tr -d "\\"'" | grep -qxF ${shellWord(volume?.hostPath ?? dataDir)} || exit 0
${mounts.map(isMounted).join('')}\
[ -d ${member} ] || refuse ${shellWord(`${dataDir} holds no data`)}
id=$(sed -n 's/^ *"clusterId": "\\(.*\\)".*/\\1/p' ${DATA_FILE})
if [ -e ${stamp} ]; then
  grep -qF "$id" ${stamp}
else
  [ -e ${note} ] || grep -rqF "$id" ${member}
fi || refuse ${shellWord(`${dataDir} holds the data of another cluster`)}
`;
}
