import { type Observation, type Probing, failing, healthy, warning } from '../../health/probe.ts';
import { dataDirOfPod } from '../../manifests/read-pod.ts';
import { askContainerd } from '../../runtime/programs.observe.ts';
import { KUBELET_FOLDER } from '../../support/paths.ts';
import { formatSize } from '../../support/text.ts';
import { NODE_FOLDERS, findDiskPressure, findUnwritable, freeSpaceHint } from '../preflight/disk.observe.ts';
import { findMemoryPressure } from '../preflight/eviction.observe.ts';

// etcd makes its log files, of 64 MB each, ahead of their use.
const ETCD_SPARE_BYTES = 256 * 2 ** 20;

// What the runtime and the kubelet write to for each pod.
const POD_FOLDERS = [
  '/run',
  '/run/containerd',
  '/run/netns',
  '/var/lib/containerd',
  '/var/lib/containers',
  '/var/lib/cni',
  `${KUBELET_FOLDER}/pods`,
  '/var/log/pods',
  '/var/log/containers',
];

export async function probeDisk(probing: Probing): Promise<Observation[]> {
  const {
    host: { files },
    subject,
  } = probing;
  const dataDir = dataDirOfPod(subject.pods.etcd);
  const [unwritable] = await findUnwritable(files, [
    ...NODE_FOLDERS,
    ...(dataDir ? [dataDir] : []),
    ...(await podFolders(probing)),
  ]);
  if (unwritable) return [failing(unwritable.message, unwritable.hint)];
  const [pressure] = await findDiskPressure(files, subject.flags, subject.config);
  if (pressure) return [failing(pressure.message, pressure.hint, { breaks: ['node'] })];
  const ofEtcd = dataDir && (await files.diskUsage(dataDir)).bytes;
  if (ofEtcd && ofEtcd.free < ETCD_SPARE_BYTES)
    return [warning(`The disk that holds ${dataDir} has ${formatSize(ofEtcd.free)} left`, freeSpaceHint(dataDir))];
  const { free, total } = (await files.diskUsage(KUBELET_FOLDER)).bytes;
  return [healthy(total > 0 ? `${formatSize(free)} free` : 'Writable')];
}

/** Those that this host has, with the ones that containerd's config names. */
async function podFolders(probing: Probing): Promise<string[]> {
  const folders = [...POD_FOLDERS, ...((await askContainerd(probing))?.settings.folders ?? [])];
  const found = await Promise.all(folders.map((folder) => probing.host.files.stat(folder).catch(() => undefined)));
  return folders.filter((_, index) => found[index]);
}

export async function probeMemory({ host, subject: { flags, config } }: Probing): Promise<Observation[]> {
  const memory = await host.system.memory();
  const pressure = findMemoryPressure(memory, flags, config);
  if (!pressure) return [healthy(`${formatSize(memory.availableBytes)} of ${formatSize(memory.totalBytes)} available`)];
  return [failing(pressure, "Free some memory: 'ps aux --sort=-rss' shows what uses it.", { breaks: ['node'] })];
}
