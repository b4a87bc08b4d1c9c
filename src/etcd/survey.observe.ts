import { askAny, askCluster } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { certificatesDirOfEtcd, dataDirOfPod, peerUrlOfPod } from '../manifests/read-pod.ts';
import { readPod } from '../state/pods.observe.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { etcdClients, ownEtcd } from './client.ts';
import { type AskedMember, askMembers } from './members.observe.ts';
import { type EtcdMember, clientUrlsOf, listKnownMembers, memberAt } from './members.ts';
import { type Space, spaceOf } from './space.ts';
import { readStoredMembers } from './stored-members.observe.ts';

export type SurveyedMember = AskedMember & { space?: Space; isOwn: boolean };

/** A stacked etcd as its members describe it now. */
export interface Survey {
  /** The manifest of this host's member. */
  pod: Fields;
  members: SurveyedMember[];
}

/** It needs no API server and no quorum, and this host's member may be down. */
export async function surveyEtcd(run: Run): Promise<Survey> {
  const pod = await readPod(run.host.target, 'etcd');
  if (!pod) {
    const hint = 'Run this on a control plane. An external etcd is looked after on its own hosts.';
    throw new NodebootError('USAGE', 'This host has no member of etcd', hint);
  }
  const listed = (await askCluster(run, ownEtcd(run), listKnownMembers))?.answer ?? (await askOtherMembers(run, pod));
  if (!listed) throw new NodebootError('ETCD_UNAVAILABLE', 'No member of etcd answers', "'nodeboot status' says why.");
  const own = memberAt(listed, peerUrlOfPod(pod));
  const members = (await askMembers(run, listed, certificatesDirOfEtcd(pod))).map((member) => ({
    ...member,
    space: member.status && spaceOf(member.status, pod),
    isOwn: member.ID === own?.ID,
  }));
  return { pod, members };
}

/** The list of the first member to answer, of those that this host's data names. */
async function askOtherMembers(run: Run, pod: Fields): Promise<EtcdMember[] | undefined> {
  const urls = new Set((await readStoredMembers(run, dataDirOfPod(pod)))?.flatMap(clientUrlsOf));
  const clients = await etcdClients(run, [...urls], certificatesDirOfEtcd(pod));
  return (await askAny(run, clients, listKnownMembers))?.answer;
}
