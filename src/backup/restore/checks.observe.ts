// What must hold before etcd is given other data.
import type { Backup } from '../read.observe.ts';
import { type EtcdMember, nameOf } from '../../etcd/members.ts';
import type { Run } from '../../engine/run.ts';
import { readDataRecord } from '../../state/data-record.ts';
import { hostOf, sameAddress } from '../../support/address.ts';
import { lastByKey } from '../../support/data.ts';
import { type Finding, dataAtRisk, pass } from '../../support/findings.ts';
import { formatSize } from '../../support/text.ts';
import type { AskedMember } from '../../etcd/members.observe.ts';

/** Each member once, and none that is at an address of this host or at `ownUrl`. */
export function otherMembers({ host }: Run, members: EtcdMember[], ownUrl?: string): EtcdMember[] {
  const isHere = (url: string): boolean =>
    url === ownUrl || host.system.addresses().some(({ address }) => sameAddress(address, hostOf(url)));
  const others = members.filter(
    ({ peerURLs = [] }) => peerURLs.every((url) => URL.canParse(url)) && !peerURLs.some(isHere),
  );
  // A record with a name says more.
  return lastByKey(
    others.toSorted((a, b) => Number(!!a.name) - Number(!!b.name)),
    ({ peerURLs }) => String(peerURLs),
  );
}

/** It stops a member, and sets its data aside. */
export const RESET_OTHER = "'nodeboot reset --keep-etcd-data'";

/** Two clusters with one CA and one endpoint would each get a part of the writes. */
export function checkNoneAlive(others: AskedMember[]): Finding {
  const check = 'EtcdMembers';
  const alive = others.filter(({ status }) => status);
  if (alive.length === 0) return pass(check, 'No other member of etcd answers');
  const hint = alive.some(({ status }) => status?.hasLeader)
    ? `That cluster has its quorum, so a new control plane can simply join it. To replace its data, check the file with 'nodeboot backup verify', and then run ${RESET_OTHER} on each.`
    : `Run ${RESET_OTHER} there first, and join it again afterwards.`;
  return dataAtRisk(
    check,
    `etcd is alive on ${alive.map(nameOf).join(', ')}, and a restore here would make a second cluster beside it`,
    hint,
  );
}

/** Two clusters may have one CA, so the CA alone does not say that a backup is this control plane's. */
export async function checkSameCluster({ host }: Run, { path, clusterId }: Backup): Promise<Finding> {
  const own = (await readDataRecord(host.target))?.clusterId;
  if (!own || !clusterId || own === clusterId)
    return pass('SameCluster', `This host has no other cluster than ${path}`);
  return dataAtRisk(
    'SameCluster',
    `${path} is a backup of the cluster ${clusterId}, and this control plane belongs to ${own}`,
    "'nodeboot backup verify FILE' shows which cluster a backup is of.",
  );
}

// For etcd's log files, which are 64 MB each.
const SPARE_BYTES = 256 * 2 ** 20;

export async function checkSpace({ host }: Run, dataDir: string, bytes: number): Promise<Finding> {
  const free = await host.target.freeBytes(dataDir);
  const needed = bytes + SPARE_BYTES;
  const message = `A restore needs ${formatSize(needed)} in ${dataDir}`;
  const hint = 'Free some space there. Data that an earlier restore set aside is in member.before-*.';
  return free < needed
    ? dataAtRisk('Disk', `${message}, and ${formatSize(free)} are free`, hint)
    : pass('Disk', message);
}
