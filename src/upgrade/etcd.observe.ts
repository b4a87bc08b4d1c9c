// The health of a stacked etcd, and the version that this host's member may take.
import type { Run } from '../engine/run.ts';
import { etcdClients, ownEtcd } from '../etcd/client.ts';
import { type EtcdStatus, alarmHint, requireLeader } from '../etcd/maintenance.observe.ts';
import { type EtcdMember, connectEtcd } from '../etcd/members.ts';
import { readStoredMembers } from '../etcd/stored-members.observe.ts';
import type { Cluster } from '../manifests/cluster.ts';
import { ETCD_VERSION_CHECK, chooseEtcdTag, etcdMinorOf } from '../manifests/etcd-version.ts';
import { etcdImageOf, imageOf, kubeadmEtcdTag } from '../manifests/images.ts';
import { dataDirOfPod, tagOfPod } from '../manifests/read-pod.ts';
import { isOlder } from '../manifests/version-label.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, fail, pass } from '../support/findings.ts';
import { silentReporter } from '../support/reporter.ts';
import { type Waiting, retry, withDeadline } from '../support/waiting.ts';

export const ETCD_HEALTH_CHECK = 'EtcdHealth';
const ANSWERS_WITHIN_MS = 10_000;

export interface ObservedEtcd {
  /** Undefined where its manifest says which. */
  tag?: string;
  dbBytes: number;
  findings: Finding[];
}

type Answer<T> = { value: T; fault?: undefined } | { value?: undefined; fault: string };

async function ask<T>(run: Run, question: (waiting: Waiting) => Promise<T>): Promise<Answer<T>> {
  try {
    return {
      value: await withDeadline(run.signal, ANSWERS_WITHIN_MS, (signal) =>
        question({ signal, reporter: silentReporter }),
      ),
    };
  } catch (error) {
    if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
    return { fault: error.message };
  }
}

/** `pod` is the member's manifest, and `cluster` has the new version. */
export async function observeEtcd(
  run: Run,
  cluster: Cluster,
  pod: Fields,
  ignoredChecks: string[],
  canGet: (image: string) => Promise<boolean>,
): Promise<ObservedEtcd> {
  const listed = await ask(run, async (waiting) => connectEtcd([await ownEtcd(run)]).members(waiting));
  const asked = (listed.value ?? []).map(async (member) => ({
    name: member.name ?? String(member.peerURLs),
    ...(await askMember(run, cluster, member)),
  }));
  const members = await Promise.all(asked);
  const faults = listed.value
    ? members.flatMap(({ name, fault, value }) =>
        (fault ? [fault] : (value?.alarms ?? [])).map((text) => `The etcd member ${name}: ${text}`),
      )
    : [listed.fault];
  const alarmed = members.find(({ value }) => value?.alarms.length)?.value;
  const hint = alarmed
    ? alarmHint(alarmed)
    : 'Bring it back, or remove it from etcd: a restart of this member could cost the quorum.';
  const health =
    faults.length > 0
      ? faults.map((text) => fail(ETCD_HEALTH_CHECK, text, hint))
      : [pass(ETCD_HEALTH_CHECK, `All of etcd's members are healthy: ${members.map(({ name }) => name).join(', ')}`)];

  const present = tagOfPod(pod) ?? '';
  const image = imageOf(cluster, 'etcd');
  // nodeboot's newer default is no reason to restart etcd, or to fail where only kubeadm's image can be had.
  const kubeadms = kubeadmEtcdTag(cluster);
  const takesDefault = !kubeadms || (isOlder(present, kubeadms) && (await canGet(image)));
  const wanted = takesDefault ? image.replace(/^.*?\/etcd:/, '') : kubeadms;
  const mayBeAlone = members.length === 1 && etcdMinorOf(wanted) > etcdMinorOf(present);
  const stored = mayBeAlone ? await readStoredMembers(run, dataDirOfPod(pod)) : undefined;
  const step = {
    present,
    wanted,
    isPinned: !!cluster.etcd.local?.imageTag,
    // A member that does not answer is assumed to have the version in this host's manifest.
    members: (members.length > 0 ? members : [{ name: 'this member', value: undefined }]).map(({ name, value }) => ({
      name,
      version: value?.version ?? present,
    })),
    wasAlwaysAlone:
      !!stored?.length &&
      stored.every(({ peerURLs, isLearner }) => !isLearner && String(peerURLs) === String(listed.value?.[0]?.peerURLs)),
    ignoresMinimum: ignoredChecks.some((name) => name.toLowerCase() === ETCD_VERSION_CHECK.toLowerCase()),
  };
  const choice = chooseEtcdTag(step);
  const lacksInterim = choice.isInterim && !(await canGet(etcdImageOf(cluster, choice.tag)));
  const { tag, finding } = chooseEtcdTag({ ...step, lacksInterim });
  const dbBytes = Math.max(0, ...members.map(({ value }) => value?.dbBytes ?? 0));
  return { tag: tag === present ? undefined : tag, dbBytes, findings: [...health, finding] };
}

async function askMember(
  run: Run,
  { certificatesDir }: Cluster,
  { clientURLs = [], isLearner }: EtcdMember,
): Promise<Answer<EtcdStatus>> {
  const [client] = await etcdClients(run, clientURLs, certificatesDir);
  if (!client || isLearner) return { fault: 'it is still joining' };
  return ask(run, (waiting) => retry(waiting, () => requireLeader(client, waiting.signal)));
}
