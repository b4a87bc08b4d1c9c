// What must hold before etcd is given other data.
import type { Run } from '../../engine/run.ts';
import { type EtcdStatus, hasAlarm } from '../../etcd/maintenance.observe.ts';
import type { AskedMember } from '../../etcd/members.observe.ts';
import { type EtcdMember, nameOf } from '../../etcd/members.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { hasAddress } from '../../host/addresses.ts';
import { keyName, keyNamesOf, readEncryption } from '../../manifests/encryption.ts';
import { peerUrlOfPod } from '../../manifests/read-pod.ts';
import { readDataRecord } from '../../state/data-record.ts';
import type { Pods } from '../../state/pods.observe.ts';
import { hostOf } from '../../support/address.ts';
import { lastByKey, toBase64 } from '../../support/data.ts';
import { type Finding, dataAtRisk, pass } from '../../support/findings.ts';
import { formatSize } from '../../support/text.ts';
import type { Backup, BareSnapshot } from '../read.observe.ts';

/** Each member once, and none that is at an address of this host or is its own etcd. */
export function otherMembers({ host }: Run, members: EtcdMember[], pods: Pods): EtcdMember[] {
  const isHere = (url: string): boolean => url === peerUrlOfPod(pods.etcd) || hasAddress(host.system, hostOf(url));
  const others = members.filter(
    ({ peerURLs = [] }) => peerURLs.every((url) => URL.canParse(url)) && !peerURLs.some(isHere),
  );
  // Of two records of one member, the one with a name wins.
  return lastByKey(
    others.toSorted((a, b) => Number(!!a.name) - Number(!!b.name)),
    ({ peerURLs }) => String(peerURLs),
  );
}

/** The command that stops another member, and sets its data aside. */
const RESET_OTHER = "'nodeboot reset --keep-etcd-data'";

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

/** Of several members that have survived without a quorum, the one with the most writes is to become the cluster. */
export function checkSurvivors(own: EtcdStatus | undefined, others: AskedMember[]): Finding {
  const finding = checkNoneAlive(others);
  const indexOf = ({ status }: AskedMember): number => status?.appliedIndex ?? 0;
  const alive = others.filter(({ status }) => status).toSorted((a, b) => indexOf(b) - indexOf(a));
  const [best] = alive;
  if (!best || alive.some(({ status }) => status?.hasLeader)) return finding;
  const counts = [
    own ? `this member has applied ${own.appliedIndex} entries` : 'this member does not answer',
    ...alive.map((member) => `${nameOf(member)} has applied ${indexOf(member)}`),
  ].join(', ');
  const hint =
    own && own.appliedIndex >= indexOf(best)
      ? `This member has the newest data (${counts}). Run ${RESET_OTHER} on the others, then this command again.`
      : `Of the members that answer, ${nameOf(best)} has the newest data (${counts}). Do not reset it: run 'nodeboot restore --keep-data' there.`;
  return { ...finding, hint };
}

/** `alarms` are in etcd's words. One does not say which member is right, so the data may be the damaged copy. */
export function checkNotCorrupt(alarms: string[] = []): Finding[] {
  if (!hasAlarm({ alarms }, 'CORRUPT')) return [];
  const hint =
    'Restore a backup from before the alarm. Ignore this check only if you know that this copy is the sound one.';
  return [dataAtRisk('EtcdCorrupt', "The data to restore has etcd's alarm CORRUPT", hint)];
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

/** Whether a snapshot of etcd alone goes with this host's files. */
export const checkSnapshot = (run: Run, { path }: BareSnapshot, node: Subject): Promise<Finding[]> =>
  Promise.all([checkSnapshotCa(run, path, node.certificatesDir), checkSnapshotKeys(run, path, node.pods)]);

/** A cluster stores its CA: as text in each namespace's kube-root-ca.crt, and in base64 in cluster-info. */
async function checkSnapshotCa({ host }: Run, path: string, certificatesDir: string): Promise<Finding> {
  const check = 'SameCluster';
  const ca = (await host.target.read(`${certificatesDir}/ca.crt`)) ?? '';
  // The end of a certificate is its signature, which no other certificate has.
  const line = ca.match(/^[\w+/=]{64}$/gm)?.at(-1);
  const texts = line ? [line, toBase64(ca).slice(-124, -44)] : [];
  const args = ['-aqF', ...texts.flatMap((text) => ['-e', text]), path];
  const found = line && (await host.exec.run('grep', args, { timeoutMs: 120_000 })).exitCode === 0;
  if (found) return pass(check, `${path} holds this host's CA`);
  return dataAtRisk(
    check,
    `${path} does not hold the CA in ${certificatesDir}/ca.crt, so it seems to be of another cluster`,
    'Name a snapshot of this cluster. One whose ConfigMaps are encrypted cannot be recognised.',
  );
}

/** An encrypted value begins with the provider and the name of its key, which this host's config must still have. */
async function checkSnapshotKeys({ host }: Run, path: string, pods: Pods): Promise<Finding> {
  const check = 'StoredData';
  const known = keyNamesOf(await readEncryption(pods['kube-apiserver'], host.target));
  const prefix = 'k8s:enc:(aescbc|aesgcm|secretbox|kms):v[12]:[[:alnum:]_.-]+:';
  const { stdout } = await host.exec.run('grep', ['-aoE', prefix, path], { timeoutMs: 120_000 });
  const used = [...new Set(stdout.split('\n'))].flatMap((line) => {
    const [, provider, name] = /^k8s:enc:(\w+):v\d:(.+):$/.exec(line) ?? [];
    return provider ? keyName(provider, name) : [];
  });
  const lacking = used.filter((name) => !known?.includes(name));
  if (lacking.length === 0) return pass(check, `This host has the keys that ${path} names`);
  return dataAtRisk(
    check,
    `${path} holds values that are encrypted with ${lacking.join(' and ')}, which this host's API server lacks`,
    "Add that to the API server's encryption config first, or restore a backup, which brings its own config.",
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
