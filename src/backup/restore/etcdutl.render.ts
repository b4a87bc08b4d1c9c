// The command that makes a data folder of a snapshot, and the image that has it.
import { dataDirOfPod, flagOfPod, imageOfPod, walDirOfPod } from '../../manifests/read-pod.ts';
import { REVISION_MARGIN } from '../../state/restored.ts';
import type { Fields } from '../../support/data.ts';

export interface RestoreJob {
  /** The member's manifest. */
  pod: Fields;
  snapshot: string;
  /** A member's own database, which has no checksum. */
  isDatabase: boolean;
  dataDir: string;
  /** It decides the IDs of the cluster and its member, so a new one keeps the old members out. */
  token: string;
  /** How long ago the snapshot was taken. */
  ageMs: number;
}

// etcd's revision must not go back, or a watcher would wait for ever. Since the snapshot, no etcd has made ten writes a
// millisecond, and no earlier restore of it has raised the revision further.
const WRITES_PER_MS = 10;

/** The arguments of etcdutl, or in an image that lacks it, of etcdctl 3.5. */
export function restoreArgs({ pod, snapshot, isDatabase, dataDir, token, ageMs }: RestoreJob): string[] {
  const [name = 'default', peerUrls = ''] = ['name', 'initial-advertise-peer-urls'].map((flag) => flagOfPod(pod, flag));
  return [
    ...['snapshot', 'restore', snapshot, `--data-dir=${dataDir}`, `--name=${name}`],
    `--initial-advertise-peer-urls=${peerUrls}`,
    `--initial-cluster=${clusterOfOne(pod)}`,
    `--initial-cluster-token=${token}`,
    `--bump-revision=${REVISION_MARGIN + WRITES_PER_MS * Math.max(0, Math.round(ageMs))}`,
    '--mark-compacted',
    ...(isDatabase ? ['--skip-hash-check'] : []),
  ];
}

/** The host's folder for etcd's log, if --wal-dir puts that elsewhere than a restore makes it. */
export function ownWalDirOf(pod: Fields): string | undefined {
  const walDir = walDirOfPod(pod);
  return walDir === `${dataDirOfPod(pod)}/member/wal` ? undefined : walDir;
}

export const clusterOfOne = (pod: Fields): string =>
  (flagOfPod(pod, 'initial-advertise-peer-urls') ?? '')
    .split(',')
    .map((url) => `${flagOfPod(pod, 'name') ?? 'default'}=${url}`)
    .join(',');

/** The member's own image, but Kubernetes' builds of 3.6 may lack etcdutl, and their etcdctl cannot restore. */
export const restoreImageOf = (pod: Fields): string =>
  (imageOfPod(pod) ?? '').replace(/:3\.6\.[0-4]-\d+(@.*)?$/, ':3.6.5-0');
