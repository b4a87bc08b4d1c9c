import { dirname } from 'node:path';
import type { DesiredFile } from '../engine/files.ts';
import { readUnfinished } from '../engine/journal.ts';
import type { Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import { readSoftwareFootprint } from '../install/footprint.observe.ts';
import { isWrittenByNodeboot } from '../kubelet/configuration.render.ts';
import { withoutOpenRcBlock } from '../kubelet/openrc-service.render.ts';
import { certificatesDirOfEtcd, dataDirOfPod } from '../manifests/read-pod.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { readRegistriesFootprint } from '../runtime/registries/footprint.observe.ts';
import { readExistingNode } from '../state/existing-node.observe.ts';
import { type Pods, readPods } from '../state/pods.observe.ts';
import { readRecord } from '../state/record.ts';
import type { State } from '../state/state.ts';
import { checksumOf } from '../support/checksum.ts';
import * as paths from '../support/paths.ts';

/** What a node has on this host, whoever made it. */
export interface Footprint {
  state?: State;
  criSocket?: string;
  pods: Pods;
  dataDir: string | undefined;
  certificatesDir: string;
  /** nodeboot's own files, as they are to be left. */
  own: DesiredFile[];
  registries: Resource[];
  software: Resource[];
  /** The config files outlive a reset, and the daemon would join by them again. */
  mayRejoin: boolean;
}

/** What a bake leaves, of which no state knows. */
const BAKED = [paths.MODULES_FILE, paths.SYSCTL_FILE, paths.OPENRC_SCRIPT, paths.KUBELET_UNIT, paths.KUBELET_DROP_IN];

export async function readFootprint({ host: { target } }: Run, uninstalls: boolean): Promise<Footprint> {
  // A reset must work on a host whose records are damaged.
  const { state, criSocket } = (await readExistingNode(target).catch(() => undefined)) ?? {};
  const cluster = (await readRecord(target).catch(() => undefined))?.cluster;
  const journal = await readUnfinished(target, RESOURCE_KINDS).catch(() => undefined);
  const pods = await readPods(target);
  const halfMade = journal?.entries.map(({ newData }) => newData).find((path) => typeof path === 'string');
  const dataDir = dataDirOfPod(pods.etcd) ?? cluster?.etcd.local?.dataDir ?? (halfMade && dirname(halfMade));
  const config = (await target.lstat(paths.DEFAULT_CONFIG)) ?? (await target.list(paths.CONFIG_FOLDER))[0];
  return {
    state,
    criSocket,
    pods,
    dataDir,
    certificatesDir: certificatesDirOfEtcd(pods.etcd, cluster?.certificatesDir),
    own: await ownFiles(target, state),
    registries: await readRegistriesFootprint(target),
    software: uninstalls ? await readSoftwareFootprint(target) : [],
    mayRejoin: !!config && !(await target.lstat(paths.NO_JOIN_FILE)),
  };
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
