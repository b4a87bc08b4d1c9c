import { collectFiles } from './files.observe.ts';
import { BACKUP_VERSION } from './format.ts';
import type { BackupContents } from './write.apply.ts';
import type { EtcdMember } from '../etcd/members.ts';
import type { Config } from '../config/config.ts';
import { nodeDocumentOf } from '../config/node-spec.ts';
import { configInUse } from '../config/stored.ts';
import { type Cluster, withDefaults } from '../manifests/cluster.ts';
import { endpointOfPod, versionOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { pinsOf } from '../pki/inspect.ts';
import { readClusterId } from '../etcd/cluster-identity.observe.ts';
import type { Run } from '../engine/run.ts';
import { type ExistingNode, readExistingNode } from '../state/existing-node.observe.ts';
import { readRecord } from '../state/record.ts';
import type { State } from '../state/state.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { readExistingControlPlane } from '../control-plane/existing.observe.ts';

/** All of a backup but its snapshot. It throws rather than give one that could not be restored. */
export async function observeBackup(
  run: Run,
  config: Config,
  members: () => Promise<EtcdMember[]>,
): Promise<BackupContents> {
  const { target, system } = run.host;
  const node = await readExistingNode(target);
  if (node.role !== 'control-plane')
    throw new NodebootError(
      'USAGE',
      'This host is not a control plane',
      'Run this on one. A worker needs no backup: it can join again.',
    );
  // A record says what this node's manifests were made from, which is what a restore brings back.
  const { pods, record, cluster: known } = await readExistingControlPlane(run, !(await readRecord(target)));
  const cluster = known ?? givenCluster(config, versionOfPod(pods['kube-apiserver']));
  const { address, port } = endpointOfPod(pods['kube-apiserver']);
  const broken = (what: string): Error =>
    new NodebootError(
      'PREFLIGHT_FAILED',
      `${what}, so a backup could not be restored`,
      "'nodeboot status' says how to fix that.",
    );
  const lost = COMPONENTS.find((name) => !pods[name] && (name !== 'etcd' || cluster.etcd.local));
  if (lost) throw broken(`${manifestPath(lost)} is missing or is no YAML`);
  if (!address || !port) throw broken(`${manifestPath('kube-apiserver')} names no address and port`);

  const state = node.state?.cluster ? node.state : asAdopted(node, system.hostname());
  const files = await collectFiles(run, cluster.certificatesDir, nodeDocumentOf(configInUse(state)).patches?.directory);
  const textOf = (name: string): string =>
    files.find(({ path }) => path === `${cluster.certificatesDir}/${name}`)?.content ?? '';
  const caPins = pinsOf(textOf('ca.crt'));
  if (caPins.length === 0) throw broken(`${cluster.certificatesDir}/ca.crt holds no certificate`);
  if (!textOf('sa.key')) throw broken(`${cluster.certificatesDir}/sa.key is missing`);
  const index = {
    ...({
      version: BACKUP_VERSION,
      createdAt: formatTime(Date.now()),
      hostname: system.hostname(),
      address,
      port,
    } as const),
    clusterId: await readClusterId(run),
    caPins,
    state: { ...state, baseConfig: node.settings.kubeletConfig },
    record: { version: 1 as const, applied: {}, ...record, cluster },
    members: cluster.etcd.local ? await members() : [],
  };
  return { index, files };
}

function givenCluster({ documents }: Config, version = ''): Cluster {
  if (documents.ClusterConfiguration) return withDefaults(documents.ClusterConfiguration, version);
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
