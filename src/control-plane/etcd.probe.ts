import { clientOf } from '../engine/run.ts';
import { etcdClients, ownEtcd } from '../etcd/client.ts';
import { requireOwnData } from '../etcd/cluster-identity.observe.ts';
import { type EtcdStatus, alarmHint, askStatus } from '../etcd/maintenance.observe.ts';
import type { AskedMember } from '../etcd/members.observe.ts';
import { type EtcdMember, clientUrlsOf, listKnownMembers, memberAt, nameOf } from '../etcd/members.ts';
import { RAISE_QUOTA, describeSpace, isNearQuota, spaceOf } from '../etcd/space.ts';
import { readStoredMembers } from '../etcd/stored-members.observe.ts';
import { type Observation, type Probing, ask, describeFailure, failing, healthy, warning } from '../health/probe.ts';
import type { Api } from '../kube/api.ts';
import { dataDirOfPod, flagOfPod, peerUrlOfPod } from '../manifests/read-pod.ts';
import { assessComponent, listContainers } from '../pods/component.probe.ts';
import type { Fields } from '../support/data.ts';
import { formatSize } from '../support/text.ts';
import { explainEtcdExit } from './etcd-exit.ts';

export async function probeEtcd(probing: Probing): Promise<Observation[]> {
  const { pods, record, expects } = probing.subject;
  if (!pods.etcd && !(record?.cluster.etcd.local && expects('etcd'))) return probeExternal(probing);
  if (!pods.etcd) return [await assessComponent(probing, 'etcd', undefined)];

  const client = await ownEtcd(probing);
  const [own, others] = await Promise.all([
    ask(probing, ({ signal }) => askStatus(client, signal), 0.9),
    askOthers(probing, client),
    listContainers(probing, 'etcd'),
  ]);
  const ofPod = await assessComponent(probing, 'etcd', own.error && describeFailure(client.server, own.error));
  const down = others.filter(({ status }) => !status);
  const names = down.map(nameOf).join(', ');
  const isRunning = (await listContainers(probing, 'etcd'))?.[0]?.state === 'running';
  // A member that starts without a quorum answers nobody.
  const lacksQuorum = own.value ? !own.value.hasLeader : isRunning && down.length >= (others.length + 1) / 2;
  if (lacksQuorum) return [withoutQuorum(names, down.length, others.length + 1)];
  if (ofPod.outcome !== 'pass' || !own.value)
    return [explainEtcdExit(ofPod, probing.subject.nodeName ?? 'NODE', dataDirOfPod(pods.etcd) ?? 'its folder')];
  if (own.value.alarms.length > 0) return [alarmed(own.value)];
  const members = others.length > 0 ? `${others.length + 1} members` : 'the only member';
  probing.report.etcd = `${own.value.version}, ${members}`;
  const crowded = nearQuota([{ name: probing.subject.nodeName, status: own.value }, ...others], pods.etcd);
  if (down.length === 0) return [crowded ?? healthy(`${probing.report.etcd}, ${formatSize(own.value.dbBytes)}`)];
  const hint = `Bring it back. If it is gone for good: nodeboot remove ${nameOf(down[0]!)}`;
  return [
    warning(`etcd has its quorum, but ${down.length} of its ${members} ${isAre(down.length)} down: ${names}`, hint),
    ...(crowded ? [crowded] : []),
  ];
}

/** One member that reaches its quota stops the writes of all. */
function nearQuota(members: Omit<AskedMember, 'ID'>[], pod: Fields): Observation | undefined {
  const { name, status } = members.find((member) => member.status && isNearQuota(spaceOf(member.status, pod))) ?? {};
  const hint = `At the quota it takes no more writes. Run 'nodeboot etcd defrag', or ${RAISE_QUOTA}.`;
  return status && warning(`etcd on ${name} is nearly full: it has ${describeSpace(spaceOf(status, pod))}`, hint);
}

const isAre = (count: number): string => (count === 1 ? 'is' : 'are');

function withoutQuorum(names: string, down: number, total: number): Observation {
  if (down === 0) {
    const hint = 'If that lasts, check that port 2380 is open between the control planes.';
    return failing('etcd has no leader, though all of its members answer', hint, { isTransient: true });
  }
  const hint = "Bring them back. If they are gone for good, run 'nodeboot restore --keep-data' here.";
  return failing(`etcd has no quorum: ${down} of its ${total} members ${isAre(down)} down: ${names}`, hint);
}

const alarmed = (status: EtcdStatus): Observation =>
  failing(`etcd takes no writes, at ${formatSize(status.dbBytes)}: ${status.alarms.join('; ')}`, alarmHint(status));

/** The other voters, each with its status if it answers. */
async function askOthers(probing: Probing, client: Api): Promise<AskedMember[]> {
  const { pods, certificatesDir } = probing.subject;
  // Aborting this request would end the connection that it shares with the request for the status.
  const listed = (await ask(probing, () => listKnownMembers(client, probing.signal), 0.4)).value;
  const dataDir = dataDirOfPod(pods.etcd);
  const stored = listed ? undefined : await ask(probing, () => readStoredMembers(probing, dataDir), 0.6);
  const all = listed?.filter(({ isLearner }) => !isLearner) ?? stored?.value ?? [];
  // The data names a member as often as its record was written.
  const unique = all.filter((member) => member === memberAt(all, member.peerURLs?.[0]));
  const askMember = async (member: EtcdMember): Promise<AskedMember> => {
    const [api] = await etcdClients(probing, clientUrlsOf(member), certificatesDir);
    return { ...member, status: api && (await ask(probing, ({ signal }) => askStatus(api, signal), 0.9)).value };
  };
  return Promise.all(
    unique.filter(({ peerURLs }) => !peerURLs?.includes(peerUrlOfPod(pods.etcd) ?? '')).map(askMember),
  );
}

async function probeExternal(probing: Probing): Promise<Observation[]> {
  const apiServer = probing.subject.pods['kube-apiserver'];
  const servers = (flagOfPod(apiServer, 'etcd-servers') ?? '').split(',').filter((url) => URL.canParse(url));
  const read = async (flag: string): Promise<string | undefined> => {
    const path = flagOfPod(apiServer, flag);
    return path && probing.host.target.read(path);
  };
  const [ca, certificate, key] = await Promise.all(['etcd-cafile', 'etcd-certfile', 'etcd-keyfile'].map(read));
  const askServer = async (server: string): Promise<string[]> => {
    const api = clientOf(probing, { server: new URL(server).origin, ca, certificate, key, direct: true, isEtcd: true });
    const { value, error } = await ask(probing, ({ signal }) => askStatus(api, signal));
    return error ? [describeFailure(server, error)] : value.hasLeader ? [] : [`${server} has no leader`];
  };
  const secure = servers.filter((url) => url.startsWith('https://'));
  const faults = (await Promise.all(secure.map(askServer))).flat();
  if (faults.length === 0) return secure.length > 0 ? [healthy(`External, at ${secure.join(', ')}`)] : [];
  const report = faults.length < servers.length ? warning : failing;
  return [report(`The external etcd: ${faults.join('. ')}`, "Look at that etcd's hosts.")];
}

/** Reports only when etcd's data is missing, or is another cluster's. */
export async function probeData(probing: Probing): Promise<Observation[]> {
  const { error } = await ask(probing, requireOwnData, 0.9);
  return error && ['ETCD_DATA_MISSING', 'STATE_UNREADABLE'].includes(error.code)
    ? [failing(error.message, error.hint)]
    : [];
}
