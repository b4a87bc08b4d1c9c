// How a reset takes this node out of a stacked etcd, while its vote still counts.
import { type AdminResource, askCluster } from '../cluster/admin-api.ts';
import type { Action } from '../engine/actions.ts';
import type { Run } from '../engine/run.ts';
import { endpointOfPod, flagOfPod, peerUrlOfPod } from '../manifests/read-pod.ts';
import type { Pods } from '../state/pods.observe.ts';
import { hostOf, isAddress, isLoopback, isUnspecified, sameAddress } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { silentReporter } from '../support/reporter.ts';
import { withDeadline } from '../support/waiting.ts';
import { openEtcd, removalHint } from './client.ts';
import { whileLocked } from './disruption-lock.ts';
import { askEtcdUrls } from './members.observe.ts';
import { type Etcd, type EtcdMember, clientUrlsOf, memberAt } from './members.ts';
import { readStoredMembers } from './stored-members.observe.ts';

export interface LeavingMember extends AdminResource {
  pods: Pods;
  dataDir: string | undefined;
  certificatesDir: string;
  /** Its data goes even if it is still a member. */
  discardsData: boolean;
}

const ASK_MS = 5000;
const REMOVE_MS = 30_000;

export async function planLeaving(leaving: LeavingMember, run: Run): Promise<Action[]> {
  const { pods, dataDir, discardsData, kubeconfig } = leaving;
  const hasData = dataDir !== undefined && (await run.host.target.stat(`${dataDir}/member`)) !== undefined;
  // With its manifest moved away, as for maintenance, only etcd's data has the member's URL.
  const stored = pods.etcd
    ? []
    : ((await readStoredMembers(run, dataDir)) ?? []).flatMap(({ peerURLs = [] }) => peerURLs);
  const peerUrl = peerUrlOfPod(pods.etcd) ?? stored.find((url) => isHere(run, {}, url)) ?? stored[0];
  if (!peerUrl) return [];

  const open = (urls: string[]): Promise<Etcd> => openEtcd(run, urls, leaving.certificatesDir);
  const keepsData = hasData && !discardsData;
  const warn = (why: string, member?: EtcdMember): false => {
    const how = member ? removalHint(member) : "run 'nodeboot remove' for this node on one of them";
    const advice = `If the cluster has other control planes, ${how}.`;
    run.reporter.warn(`The etcd member ${peerUrl} is not removed: ${why}. ${advice}`, 'LEFT_OVER');
    return false;
  };
  /** The other voters' URLs, if this host has a member to remove. */
  const votersOf = (members: EtcdMember[]): string[] | false => {
    const member = memberAt(members, peerUrl);
    const voters = members.filter((other) => other !== member && !other.isLearner);
    if (!member || voters.length === 0) return false;
    return isHere(run, pods, peerUrl)
      ? voters.flatMap(({ clientURLs = [] }) => clientURLs)
      : warn('this host has another address', member);
  };
  const leave = async (urls: string[], signal: AbortSignal): Promise<boolean> => {
    const voters = votersOf(await (await open(urls)).members({ ...run, signal }));
    if (!voters) return false;
    const remove = async (): Promise<boolean> => (await open(voters)).remove(peerUrl, { ...run, signal });
    // The lock is taken here and not around the plan, so that a reset which discards the data can go on without it.
    return whileLocked({ ...run, signal }, { isRepair: true, leavesEtcd: true, kubeconfig }, remove);
  };
  const giveUp = (error: unknown): false => {
    if (!(error instanceof NodebootError) || ['INTERRUPTED', 'CONTROL_PLANE_BUSY'].includes(error.code)) throw error;
    if (!keepsData) return warn(error.message);
    throw new NodebootError(
      'ETCD_UNAVAILABLE',
      `This node may still be a voting member of etcd, which could not do without its data. ${error.message}`,
      'Nothing was changed. Bring the other control planes back and reset again; or if they are gone for good, add --keep-etcd-data, which sets the data aside, or --discard-etcd-data.',
    );
  };
  const removalVia = (urls: string[]): Action[] => {
    const perform = (): Promise<boolean> =>
      withDeadline(run.signal, keepsData ? Infinity : REMOVE_MS, (signal) => leave(urls, signal)).catch(giveUp);
    return [{ action: 'remove-etcd-member', target: peerUrl, perform }];
  };

  const own = flagOfPod(pods.etcd, 'advertise-client-urls')?.split(',') ?? [];
  const urls = [...new Set([...own, ...(await askEtcdUrls(run, kubeconfig))])];
  const list = (etcd: Etcd, signal: AbortSignal): Promise<EtcdMember[]> =>
    etcd.members({ signal, reporter: silentReporter });
  const asked = urls.length > 0 ? await askCluster(run, open(urls), list, ASK_MS) : undefined;
  if (asked) {
    const voters = votersOf(asked.answer);
    return voters ? removalVia(voters) : [];
  }
  const members = await readStoredMembers(run, dataDir);
  const all = [...new Set([...(members?.flatMap(clientUrlsOf) ?? []), ...urls])];
  if (!members || all.some((url) => ![...own, peerUrl].map(hostOf).includes(hostOf(url)))) return removalVia(all);
  // It is the only member, so no other member's quorum depends on it.
  if (!hasData) warn('it does not answer');
  return [];
}

/** A copy of a control plane's disk names the member of the machine that it was taken from. */
function isHere({ host }: Run, { etcd, 'kube-apiserver': apiServer }: Pods, peerUrl: string): boolean {
  const urls = [peerUrl, ...(flagOfPod(etcd, 'listen-peer-urls')?.split(',') ?? [])].filter((url) => URL.canParse(url));
  const named = urls.map(hostOf).filter((name) => isAddress(name) && !isLoopback(name) && !isUnspecified(name));
  const candidates = named.length > 0 ? named : [endpointOfPod(apiServer).address ?? ''];
  return host.system.addresses().some(({ address }) => candidates.some((candidate) => sameAddress(address, candidate)));
}
