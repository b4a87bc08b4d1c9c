import type { Documents } from '../config/kinds.ts';
import { nodeDocumentOf } from '../config/node-spec.ts';
import { configInUse } from '../config/stored.ts';
import { readExistingControlPlane } from '../control-plane/existing.observe.ts';
import { JOURNAL } from '../engine/journal.ts';
import type { Run } from '../engine/run.ts';
import { ownEtcd } from '../etcd/client.ts';
import { readClusterId, requireOwnData } from '../etcd/cluster-identity.observe.ts';
import { type EtcdStatus, askStatus } from '../etcd/maintenance.observe.ts';
import { listKnownMembers } from '../etcd/members.ts';
import { sampleValues } from '../etcd/sample.observe.ts';
import type { Api } from '../kube/api.ts';
import { type Cluster, withDefaults } from '../manifests/cluster.ts';
import { keysForSecrets, readEncryption } from '../manifests/encryption.ts';
import { endpointOfPod, etcdPrefixOfPod, versionOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { keyNameOfValue, opens } from '../manifests/stored-value.ts';
import { type ExistingNode, readExistingNode } from '../state/existing-node.observe.ts';
import { readRecord } from '../state/record.ts';
import type { State } from '../state/state.ts';
import type { Fields } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { TimedOut, withDeadline } from '../support/waiting.ts';
import { collectFiles } from './files.observe.ts';
import { BACKUP_VERSION, type BackupContents, caPinsOf, contentOf } from './format.ts';

export interface ObservedBackup {
  contents: BackupContents;
  /** The size of etcd's database. Undefined with an external etcd. */
  dbBytes?: number;
}

/** Throws rather than give a backup that could not be restored. */
export async function observeBackup(run: Run, given: Documents['ClusterConfiguration']): Promise<ObservedBackup> {
  const { target, system } = run.host;
  await requireOwnData(run);
  const node = await readExistingNode(target);
  if (node.role !== 'control-plane')
    throw new NodebootError(
      'USAGE',
      'This host is not a control plane',
      'Run this on one. A worker needs no backup: it can join again.',
    );
  // A record says what this node's manifests were made from, which is what a restore brings back.
  const { pods, record, cluster: known } = await readExistingControlPlane(run, !(await readRecord(target)));
  const cluster = known ?? givenCluster(given, versionOfPod(pods['kube-apiserver']));
  const { certificatesDir, etcd } = cluster;
  const { address, port } = endpointOfPod(pods['kube-apiserver']);
  const broken = (what: string): Error =>
    new NodebootError(
      'PREFLIGHT_FAILED',
      `${what}, so a backup could not be restored`,
      "'nodeboot status' says how to fix that.",
    );
  const lost = COMPONENTS.find((name) => !pods[name] && (name !== 'etcd' || etcd.local));
  if (lost) throw broken(`${manifestPath(lost)} is missing or is no YAML`);
  if (!address || !port) throw broken(`${manifestPath('kube-apiserver')} names no address and port`);

  const state = node.state?.cluster ? node.state : asAdopted(node, system.hostname());
  const files = await collectFiles(run, certificatesDir, nodeDocumentOf(configInUse(state)).patches?.directory);
  const caPins = caPinsOf(files, certificatesDir);
  if (caPins.length === 0) throw broken(`${certificatesDir}/ca.crt holds no certificate`);
  if (!contentOf(files, `${certificatesDir}/sa.key`)) throw broken(`${certificatesDir}/sa.key is missing`);
  const createdAt = formatTime(Date.now());
  const clusterId = await readClusterId(run);
  const members = etcd.local ? await askEtcd(run, listKnownMembers) : [];
  const status = etcd.local && (await askEtcd(run, askStatus));
  const contents: BackupContents = {
    version: BACKUP_VERSION,
    createdAt,
    hostname: system.hostname(),
    address,
    port,
    clusterId,
    caPins,
    state: { ...state, baseConfig: node.settings.kubeletConfig },
    record: { version: 1, applied: {}, ...record, cluster },
    members,
    doubts: await findDoubts(run, status, pods['kube-apiserver']),
    files,
  };
  return { contents, dbBytes: status?.dbBytes };
}

async function findDoubts(run: Run, status: EtcdStatus | undefined, apiServer?: Fields): Promise<string[]> {
  const { host } = run;
  const isUnfinished = (await host.target.stat(JOURNAL.open)) ?? (await host.target.stat(JOURNAL.undoing));
  // etcd lists the lack of a leader among its alarms.
  const alarms = status?.alarms.filter((alarm) => !alarm.includes('no leader')) ?? [];
  return [
    ...(isUnfinished ? ["A run on this node is unfinished, so the backup's files may be a mix of old and new"] : []),
    ...(status?.hasLeader === false
      ? ["This member of etcd has no leader, so its data may be behind the others'"]
      : []),
    ...alarms.map((alarm) => `etcd has an alarm: ${alarm.trim()}`),
    ...(status?.hasLeader && alarms.length === 0 ? await findMissingKey(run, apiServer) : []),
  ];
}

/** Another control plane may have a key that this one has not got yet, as in the middle of a rollout. */
async function findMissingKey(run: Run, apiServer: Fields | undefined): Promise<string[]> {
  const keys = keysForSecrets(await readEncryption(apiServer, run.host.target));
  if (!keys) return [];
  const folder = `${etcdPrefixOfPod(apiServer)}/secrets`;
  const sample = await askEtcd(run, (etcd, signal) => sampleValues(etcd, folder, signal));
  const unread = sample.find(({ value }) => !keys.some((key) => opens(key, value)));
  return unread ? [`A Secret is stored under ${keyNameOfValue(unread.value)}, which this node does not have`] : [];
}

const ANSWERS_WITHIN_MS = 15_000;

function askEtcd<T>(run: Run, question: (etcd: Api, signal: AbortSignal) => Promise<T>): Promise<T> {
  const ask = async (signal: AbortSignal): Promise<T> => question(await ownEtcd(run), signal);
  return withDeadline(run.signal, ANSWERS_WITHIN_MS, ask).catch((error: unknown) => {
    if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
    const why = error instanceof TimedOut ? 'It does not answer' : error.message;
    throw new NodebootError(
      'ETCD_UNAVAILABLE',
      `This host's etcd gives no snapshot. ${why}`,
      "'nodeboot status' says why.",
    );
  });
}

function givenCluster(given: Documents['ClusterConfiguration'], version = ''): Cluster {
  if (given) return withDefaults(given, version);
  throw new NodebootError(
    'API_UNREACHABLE',
    'nodeboot did not make this control plane, and its API server does not say how it is configured',
    "Start it ('nodeboot status' says why it is down), or give its ClusterConfiguration with --config.",
  );
}

/** The state that a join would give a control plane of kubeadm's. */
function asAdopted({ nodeName, adoptedFlags }: ExistingNode, hostname: string): State {
  const name = nodeName ?? hostname;
  const inputs = { JoinConfiguration: { controlPlane: {}, nodeRegistration: { name } } };
  return { version: 1, command: 'join', nodeName: name, inputs, adoptedFlags, files: [] };
}
