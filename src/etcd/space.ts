// How full a member of etcd is, and when to defragment it.
import { flagOfPod } from '../manifests/read-pod.ts';
import { isOlder } from '../manifests/version-label.ts';
import type { Fields } from '../support/data.ts';
import { formatSize } from '../support/text.ts';
import type { EtcdStatus } from './maintenance.observe.ts';

const MIB = 2 ** 20;
const DEFAULT_QUOTA_BYTES = 2048 * MIB;
const WARN_AT_SHARE = 0.8;

export type Space = Required<Pick<EtcdStatus, 'dbBytes' | 'usedBytes' | 'quotaBytes'>>;

/** A member that does not say its quota is taken to have that of this host's manifest. A negative quota is none. */
export function spaceOf({ dbBytes, usedBytes, quotaBytes }: EtcdStatus, pod: Fields | undefined): Space {
  const quota = quotaBytes ?? (Number(flagOfPod(pod, 'quota-backend-bytes')) || DEFAULT_QUOTA_BYTES);
  return { dbBytes, usedBytes, quotaBytes: quota > 0 ? quota : Infinity };
}

export const isNearQuota = ({ dbBytes, quotaBytes }: Space): boolean => dbBytes >= WARN_AT_SHARE * quotaBytes;

/** etcd refuses a write that might not fit, and an object may have 1.5 MiB. */
export const hasRoom = ({ dbBytes, quotaBytes }: Space): boolean => dbBytes + 1.5 * MIB < quotaBytes;

/** Whether defragmenting would free anything worth a mention. */
export const gainsAny = ({ dbBytes, usedBytes }: Space): boolean => dbBytes - usedBytes >= MIB / 4;

/** Whether it is worth blocking the member for, with nobody having asked. */
export function gainsMuch(space: Space): boolean {
  const { dbBytes, usedBytes, quotaBytes } = space;
  return dbBytes - usedBytes >= (isNearQuota(space) ? quotaBytes / 10 : Math.max(100 * MIB, dbBytes / 2));
}

export const describeSpace = ({ dbBytes, usedBytes, quotaBytes }: Space): string =>
  `${formatSize(dbBytes)} of its quota of ${formatSize(quotaBytes)}, with ${formatSize(usedBytes)} in use`;

/** These can corrupt their data if the leader sends them a snapshot while they are defragmented. */
export const mayCorruptInDefrag = (version: string): boolean =>
  isOlder(version, isOlder(version, '3.6.0') ? '3.5.23' : '3.6.5');

export const RAISE_QUOTA = "raise quota-backend-bytes in etcd.local.extraArgs with 'nodeboot rollout'";
