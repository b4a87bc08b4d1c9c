import { askFor } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { hasServed } from '../etcd/cluster-identity.observe.ts';
import { askEtcdUrls, askKnownMembers } from '../etcd/members.observe.ts';
import { mayHoldObjects, readStoredMembers } from '../etcd/stored-members.observe.ts';
import { API_ENDPOINTS_PATH, type Endpoints, serversOf } from '../kube/objects.ts';
import { dataDirOfPod, flagOfPod, peerUrlOfPod } from '../manifests/read-pod.ts';
import { type Pods, readPods } from '../state/pods.observe.ts';
import { readRecord } from '../state/record.ts';
import { allowCode } from '../support/errors.ts';
import { KUBELET_KUBECONFIG } from '../support/paths.ts';

/** Whether this host may hold the last copy of a cluster's data or keys. */
export async function holdsLastCopy(run: Run, kubeconfig?: string): Promise<boolean> {
  const { target } = run.host;
  const pods = await readPods(target);
  const record = await readRecord(target).catch(allowCode('STATE_UNREADABLE'));
  const dataDir = dataDirOfPod(pods.etcd) ?? record?.cluster.etcd.local?.dataDir;
  if (!dataDir && !pods['kube-apiserver']) return false;
  const isLive = target.root === '/';
  const wasUsed = await hasServed(run).catch(() => true);
  if (dataDir && (await target.stat(`${dataDir}/member`)))
    return (wasUsed || (await mayHoldObjects(run, dataDir))) && (!isLive || (await isOnlyMember(run, dataDir, pods)));
  // The data is in an external etcd, or on a disk that is absent, and is of no use without the keys.
  // Without kubelet.conf, a reset that was cut short has been past this question.
  if (!isLive || !wasUsed || !(await target.stat(KUBELET_KUBECONFIG))) return false;
  if (!dataDir) return serversOf((await askFor<Endpoints>(run, API_ENDPOINTS_PATH, kubeconfig))?.answer).length <= 1;
  return (await askEtcdUrls(run, kubeconfig)).every((url) => url === flagOfPod(pods.etcd, 'advertise-client-urls'));
}

/** A member that may have others keeps its data until they have let it leave. */
async function isOnlyMember(run: Run, dataDir: string, { etcd }: Pods): Promise<boolean> {
  const listed = await askKnownMembers(run);
  const members = listed?.filter(({ isLearner }) => !isLearner) ?? (await readStoredMembers(run, dataDir));
  const own = peerUrlOfPod(etcd);
  const urls = members?.map(({ peerURLs = [] }) => (own && peerURLs.includes(own) ? own : String(peerURLs))) ?? [];
  // The data of a member that has just left may name only the one that stays.
  return new Set(listed || !own ? urls : [own, ...urls]).size <= 1;
}
