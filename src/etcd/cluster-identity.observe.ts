// Which cluster a control plane belongs to, and whether the data that it has is that cluster's.
import { askFor } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { findAbsentMount, readMountPoints } from '../host/mounts.observe.ts';
import type { Metadata } from '../kube/objects.ts';
import { dataDirOfPod, walDirOfPod } from '../manifests/read-pod.ts';
import { type DataRecord, readDataRecord, stampPathOf } from '../state/data-record.ts';
import { readPod } from '../state/pods.observe.ts';
import { readRecord } from '../state/record.ts';
import { readRestoreNote } from '../state/restored.ts';
import { NodebootError } from '../support/errors.ts';
import { DATA_FILE, KUBELET_CLIENT_PEM } from '../support/paths.ts';
import { searchData } from './stored-members.observe.ts';

/** The ID of the cluster that this host's API server serves now. Undefined if it does not say. */
export const askClusterId = async (run: Run): Promise<string | undefined> =>
  (await askFor<{ metadata: Metadata }>(run, '/api/v1/namespaces/kube-system'))?.answer?.metadata.uid;

/** The ID of the cluster that this control plane belongs to: the recorded one, or else the one that it serves. */
export const readClusterId = async (run: Run): Promise<string | undefined> =>
  (await readDataRecord(run.host.target))?.clusterId ?? askClusterId(run);

/** Throws unless this control plane has its cluster's data, on the disk and as its API server serves it. */
export async function requireOwnData(run: Run): Promise<void> {
  const fault = (await findMountFault(run)) ?? (await findDataFault(run)) ?? (await findServedFault(run));
  if (fault) throw fault;
}

const TO_ACCEPT = `remove ${DATA_FILE}`;

/** A mount that held etcd's data, or that /etc/fstab names for it, and that is not there. */
export async function findMountFault({ host: { target } }: Run, planned?: string): Promise<NodebootError | undefined> {
  const [record, pod] = await Promise.all([readDataRecord(target), readPod(target, 'etcd')]);
  const dataDir = dataDirOfPod(pod) ?? record?.dataDir ?? planned;
  const present = await readMountPoints(target);
  if (!dataDir || !present) return undefined;
  const recorded = record?.dataDir === dataDir ? record.mounts.find((mount) => !present.includes(mount)) : undefined;
  const declared = (await findAbsentMount(target, dataDir)) ?? (await findAbsentMount(target, walDirOfPod(pod) ?? '/'));
  if (!recorded && !declared) return undefined;
  const steps = [declared && 'take it out of /etc/fstab', recorded && TO_ACCEPT].filter(Boolean).join(' and ');
  return new NodebootError(
    'ETCD_DATA_MISSING',
    `${recorded ?? declared} is not mounted, and etcd's data belongs on it`,
    `Mount it, and restart the kubelet. If that disk is no longer in use, ${steps}.`,
  );
}

/** etcd's folder holds no data though it has had some, or another cluster's. */
export async function findDataFault(run: Run): Promise<NodebootError | undefined> {
  const { target } = run.host;
  const [record, pod] = await Promise.all([readDataRecord(target), readPod(target, 'etcd')]);
  const dataDir = dataDirOfPod(pod) ?? record?.dataDir;
  if (!dataDir) return undefined;
  if (await target.stat(`${dataDir}/member`)) return record && findOtherData(run, record, dataDir);
  if (!record && !(await hasServed(run))) return undefined;
  return new NodebootError(
    'ETCD_DATA_MISSING',
    `${dataDir} holds no data, though this control plane has had some`,
    `If the data is on a disk that is not mounted, mount it. ${IF_LOST}`,
  );
}

const IF_LOST =
  "If it is lost, run 'nodeboot restore FILE' with a backup. Where other control planes live, run 'nodeboot reset' here and join again.";

/** Without a data record, this tells a control plane that has lost its data from one that was only configured. */
export async function hasServed({ host: { target } }: Run): Promise<boolean> {
  const record = await readRecord(target);
  return record ? record.taints !== undefined : (await target.lstat(KUBELET_CLIENT_PEM)) !== undefined;
}

async function findOtherData(run: Run, record: DataRecord, dataDir: string): Promise<NodebootError | undefined> {
  const { target } = run.host;
  const stamp = (await target.read(stampPathOf(dataDir)))?.trim();
  if (!stamp && (await readRestoreNote(target, dataDir))) return undefined;
  // Data that etcd's own tools have restored has no stamp.
  const found = stamp ?? (await askClusterId(run));
  const isOwn = found ? found === record.clusterId : await searchData(run, dataDir, record.clusterId);
  return isOwn ? undefined : otherData(`${dataDir} holds`, found, record);
}

async function findServedFault(run: Run): Promise<NodebootError | undefined> {
  const record = await readDataRecord(run.host.target);
  // A stacked etcd serves what is on the disk.
  const served = record && !record.dataDir && (await askClusterId(run));
  return served && served !== record.clusterId ? otherData('The external etcd holds', served, record) : undefined;
}

const otherData = (holder: string, found: string | undefined, { clusterId }: DataRecord): NodebootError =>
  new NodebootError(
    'ETCD_DATA_MISSING',
    `${holder} the data of ${found ? `the cluster ${found}` : 'another cluster'}, and this control plane belongs to ${clusterId}`,
    `Put its own data back. ${IF_LOST} To go on with the data that is there, ${TO_ACCEPT}.`,
  );
