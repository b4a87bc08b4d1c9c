import { askAny, askCluster } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { certificatesDirOfEtcd, dataDirOfPod, flagOfPod, peerUrlOfPod } from '../manifests/read-pod.ts';
import { adminClient } from '../state/admin.ts';
import { readPod } from '../state/pods.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { etcdClients } from './client.ts';
import { askEtcdUrls } from './members.observe.ts';
import { type EtcdMember, clientUrlsOf, listAgreedMembers, memberAt, nameOf } from './members.ts';
import { readStoredMembers } from './stored-members.observe.ts';

const OWN_ANSWERS_WITHIN_MS = 500;

/** Throws if the other members of etcd go on without this host's. Its etcd would exit at every start. */
export async function refuseRemovedMember(run: Run): Promise<void> {
  const { target } = run.host;
  const pod = await readPod(target, 'etcd');
  const dataDir = dataDirOfPod(pod);
  const peerUrl = peerUrlOfPod(pod);
  if (!dataDir || !peerUrl || !(await target.stat(`${dataDir}/member`))) return;
  // An API server that reads from this member shows that it is one, and spares a healthy node the client of etcd.
  const path = '/api/v1/namespaces/kube-system';
  if (
    await askCluster(run, adminClient(run), (api, signal) => api.call('GET', path, { signal }), OWN_ANSWERS_WITHIN_MS)
  )
    return;

  const ask = async (urls: string[]): Promise<EtcdMember[] | undefined> => {
    const clients = await etcdClients(run, [...new Set(urls)], certificatesDirOfEtcd(pod));
    return (await askAny(run, clients, listAgreedMembers))?.answer;
  };
  // The cluster's endpoint may be this very host, and its data does not know the members that came later.
  const members =
    (await ask(((await readStoredMembers(run, dataDir)) ?? []).flatMap(clientUrlsOf))) ??
    (await ask(await askEtcdUrls(run)));
  if (!members || memberAt(members, peerUrl) || members.some(({ name }) => name === flagOfPod(pod, 'name'))) return;
  throw new NodebootError(
    'ETCD_MEMBER_REMOVED',
    `This control plane's member was removed from etcd, which goes on with ${excerpt(members.map(nameOf).join(', '))}. Its data cannot be used again`,
    "Nothing was changed. Run 'nodeboot reset' here, and join again with --control-plane. On another control plane, 'nodeboot init phase upload-certs --upload-certs' prints a KEY, and 'nodeboot token create --print-join-command --certificate-key KEY' the command.",
  );
}
