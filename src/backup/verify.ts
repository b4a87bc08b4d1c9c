import type { Config } from '../config/config.ts';
import { requireArgument } from '../config/options.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { withoutLocalBalancer } from '../manifests/local-balancer.ts';
import { versionOfPod } from '../manifests/read-pod.ts';
import { joinHostPort } from '../support/address.ts';
import { type ClusterOfBackup, caPinsOf, doubtfulWarning, podsOf } from './format.ts';
import { verifyFile } from './read.observe.ts';

/** Describes a file that is whole. A snapshot of etcd alone has only the first five fields. */
export interface BackupVerifyResult extends Result, ClusterOfBackup {
  file: string;
  kind: 'backup' | 'snapshot';
  checksum: string;
  encrypted: boolean;
  /** Of etcd's data. A backup of a cluster with an external etcd has none. */
  snapshotBytes?: number;
  createdAt?: string;
  clusterName?: string;
  /** Where the cluster's nodes found it. */
  endpoint?: string;
  kubernetesVersion?: string;
  /** Absent, as `clusterId` is, if the nodeboot that wrote it did not record that. */
  sound?: boolean;
  doubts?: string[];
}

/** Says what the file in `backup.file` is, and throws BACKUP_INVALID unless it is whole. It needs no cluster and no root. */
export function backupVerify(config: Config, context: Context): Promise<BackupVerifyResult> {
  return runCommand(context, runSpecOf(config).timeoutMs, (run) => describe(run, config));
}

async function describe(run: Run, { documents }: Config): Promise<Omit<BackupVerifyResult, keyof Result>> {
  const given = documents.NodebootConfiguration?.backup;
  const file = requireArgument(given?.file, 'file', 'backup verify /var/backups/cluster.tar');
  const found = await verifyFile(run, { file, identity: given?.identity });
  const { checksum, snapshotBytes, isEncrypted: encrypted } = found;
  if (found.isBare) return { file, kind: 'snapshot', checksum, encrypted, snapshotBytes };

  const { createdAt, clusterId, doubts, files } = found;
  const { cluster } = found.record;
  if (doubts?.length) run.reporter.warn(doubtfulWarning(file, doubts), 'BACKUP_INCOMPLETE');
  run.result.nodeName = found.state.nodeName;
  return {
    file,
    kind: 'backup',
    checksum,
    encrypted,
    snapshotBytes,
    createdAt,
    clusterId,
    caPins: caPinsOf(files, cluster.certificatesDir),
    clusterName: cluster.clusterName,
    endpoint: withoutLocalBalancer(cluster).controlPlaneEndpoint ?? joinHostPort(found.address, found.port),
    kubernetesVersion: versionOfPod(podsOf(files)['kube-apiserver']) ?? cluster.kubernetesVersion,
    sound: doubts && doubts.length === 0,
    doubts,
  };
}
