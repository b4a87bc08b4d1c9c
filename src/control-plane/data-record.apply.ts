// What a control plane notes of its data after each run, and how its kubelet is kept from starting etcd without that.
import { askFor } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { askClusterId, findDataFault, findMountFault } from '../etcd/cluster-identity.observe.ts';
import { findMountOf } from '../host/mounts.observe.ts';
import { configMapPath } from '../kube/objects.ts';
import { mountsOfPod } from '../manifests/mounts.ts';
import { dataDirOfPod, walDirOfPod } from '../manifests/read-pod.ts';
import { writeIfChanged, requireMounts } from '../node/required-mounts.apply.ts';
import { pinsOf } from '../pki/inspect.ts';
import { type DataRecord, readDataRecord, stampPathOf } from '../state/data-record.ts';
import { readPods } from '../state/pods.observe.ts';
import { stateText } from '../state/state.ts';
import { CA_CERTIFICATE, DATA_CHECK_SCRIPT, DATA_FILE, STATE_FOLDER } from '../support/paths.ts';
import { renderDataCheck } from './data-check.render.ts';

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
    await writeIfChanged(run, DATA_CHECK_SCRIPT, renderDataCheck(record.mounts, dataDir, pods.etcd), 0o600);
  }
  const volumes = Object.values(pods).flatMap(mountsOfPod);
  await requireMounts(run, [...folders, ...volumes.map(({ hostPath }) => hostPath)], folders);
}

/** A cluster without settings is one that etcd has founded by itself, on a folder that was empty. */
async function askNewId(run: Run): Promise<string | undefined> {
  const settings = await askFor(run, configMapPath('kube-system', 'kubeadm-config'));
  return settings?.answer ? askClusterId(run) : undefined;
}
