// What to do about an etcd that exits for a reason that no setting can fix.
import type { Observation } from '../health/probe.ts';

const REMOVED = /removed from the cluster|member has been .*removed|data-dir used by this member must be removed/i;
const DAMAGED =
  /bbolt|invalid database|failed to (open database|recover v3 backend|find database snapshot|(read|open) WAL)|\b(wal|walpb|snap): |crc mismatch|checksum|freepages|tocommit|data corruption|illegal tag/i;
// These come with the same words, and the data is sound.
const OF_HOST = /permission denied|read-only file system|no space left|timeout|too many open files/;

/** The same failure with its remedy, if it is one of those. */
export function explainEtcdExit(found: Observation, nodeName: string, dataDir: string): Observation {
  if (found.outcome !== 'fail') return found;
  const { observed } = found;
  const rejoin = `run 'nodeboot remove ${nodeName}' on another control plane, then 'nodeboot reset' here, and join again with --control-plane`;
  if (REMOVED.test(observed))
    return {
      ...found,
      observed: `This member was removed from etcd's cluster. ${observed}`,
      hint: `To bring it back, ${rejoin}.`,
    };
  if (!DAMAGED.test(observed) || OF_HOST.test(observed)) return found;
  const hint = `If the other members have a quorum, ${rejoin}. Otherwise run 'nodeboot restore BACKUP' here.`;
  return { ...found, observed: `etcd's data in ${dataDir} is damaged. ${observed}`, hint };
}
