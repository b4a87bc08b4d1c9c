// What a cluster has of a node that is to be removed, and whether that is safe.
import { listSystemPods } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { type AskedMember, askKnownMembers, askMembers } from '../etcd/members.observe.ts';
import { type EtcdMember, nameOf } from '../etcd/members.ts';
import { readSubject } from '../health/subject.observe.ts';
import { type Api, find, list } from '../kube/api.ts';
import {
  CONTROL_PLANE_ROLE,
  type Lease,
  NODES_PATH,
  type Node,
  leasePath,
  readyCondition,
  withLabels,
} from '../kube/objects.ts';
import { peerUrlOfPod } from '../manifests/read-pod.ts';
import { hostOf, sameAddress } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, fail, pass } from '../support/findings.ts';
import { retry, sleep } from '../support/waiting.ts';

export interface DeadNode {
  node?: Node;
  member?: AskedMember;
  /** The names of its control plane's pods, by which other control planes would go on looking for it. */
  mirrorPods: string[];
  certificatesDir: string;
  /** The client URLs of the members that stay and answer. */
  voters: string[];
}

/** `name` is a Node's, or a member's, or the address of either. */
export async function observeDeadNode(run: Run, api: Api, name: string): Promise<DeadNode> {
  const subject = await readSubject(run.host.target);
  // etcd comes first: without its quorum, the API server would only fail to answer.
  const members = subject.pods.etcd ? await observeMembers(run, subject.certificatesDir) : [];
  const items = await retry(run, () => list<Node>(api, withLabels(NODES_PATH, CONTROL_PLANE_ROLE), run.signal));
  const addressesOf = (node?: Node): string[] => node?.status?.addresses?.map(({ address }) => address) ?? [];
  const isAt = ({ peerURLs = [] }: EtcdMember, address: string): boolean =>
    peerURLs.some((url) => sameAddress(hostOf(url), address));
  const atAddress = items.filter((item) => addressesOf(item).some((address) => sameAddress(address, name)));
  const named = name.includes(':')
    ? undefined
    : await retry(run, () => find<Node>(api, `${NODES_PATH}/${name}`, run.signal));
  // A Node may report another address than the one that its member has.
  const ofMember = items.find(({ metadata }) =>
    members.some((item) => isAt(item, name) && item.name === metadata?.name),
  );
  const node = named ?? ofMember ?? (atAddress.length === 1 ? atAddress[0] : undefined);
  const nodeName = node?.metadata?.name ?? name;

  // A worker may report any address, and a dead control plane's address may now belong to a member of another name.
  const isControlPlane = items.some(({ metadata }) => metadata?.name === nodeName);
  const isUnclaimed = (item: EtcdMember): boolean => !items.some(({ metadata }) => metadata?.name === item.name);
  const member =
    members.find((item) => item.name === nodeName) ??
    members.find(
      (item) =>
        (!node && isAt(item, name)) ||
        (isControlPlane && isUnclaimed(item) && addressesOf(node).some((address) => isAt(item, address))),
    );
  if (nodeName === subject.nodeName || member?.peerURLs?.includes(peerUrlOfPod(subject.pods.etcd) ?? ''))
    throw new NodebootError(
      'USAGE',
      `${name} is this host`,
      "To take it out, run 'nodeboot reset' here, and then this command on another control plane.",
    );
  const pods = node && isControlPlane ? await listMirrorPods(run, api, nodeName) : [];
  if (!subject.pods.etcd && pods.includes(`etcd-${nodeName}`))
    throw new NodebootError(
      'USAGE',
      `${nodeName} has a member of etcd, which only a control plane can reach`,
      'Run this on one.',
    );

  const staying = members.filter((item) => item !== member && !item.isLearner);
  if (member && !member.isLearner) requireQuorum(member, staying);
  const voters = staying.flatMap(({ status, clientURLs = [] }) => (status ? clientURLs : []));
  return { node, member, mirrorPods: pods, certificatesDir: subject.certificatesDir, voters };
}

async function observeMembers(run: Run, certificatesDir: string): Promise<AskedMember[]> {
  const listed = await askKnownMembers(run);
  const members = await askMembers(run, listed ?? [], certificatesDir);
  const voters = members.filter(({ isLearner }) => !isLearner);
  const down = voters.filter(({ status }) => !status);
  if (listed && down.length < voters.length / 2) return members;
  const why = listed
    ? `etcd has no quorum, and can change no member: ${down.map(nameOf).join(', ')} of its ${voters.length} do not answer`
    : "This host's etcd does not answer";
  const hint =
    "Nothing was changed. 'nodeboot status' says more. If the others are gone for good, run 'nodeboot restore --keep-data' here first.";
  throw new NodebootError(listed ? 'QUORUM_AT_RISK' : 'ETCD_UNAVAILABLE', why, hint);
}

function requireQuorum(leaving: EtcdMember, staying: AskedMember[]): void {
  const down = staying.filter(({ status }) => !status).map(nameOf);
  if (down.length < staying.length / 2) return;
  throw new NodebootError(
    'QUORUM_AT_RISK',
    `Without ${nameOf(leaving)}, etcd would lose its quorum: of the ${staying.length} members left, ${down.join(', ')} does not answer`,
    `Nothing was changed. Bring it back, or remove it first: nodeboot remove ${down[0]}`,
  );
}

async function listMirrorPods(run: Run, api: Api, nodeName: string): Promise<string[]> {
  const pods = await retry(run, () => listSystemPods(api, 'tier=control-plane', run.signal));
  return pods.flatMap(({ metadata, spec }) => (spec?.nodeName === nodeName && metadata?.name) || []);
}

/** Neither the node's member of etcd nor its kubelet may show a sign of life. */
export async function checkAlive(run: Run, api: Api, { node, member }: DeadNode): Promise<Finding[]> {
  if (!member?.status) return node ? [await checkDead(run, api, node)] : [];
  return [fail('NodeAlive', `${nameOf(member)} is alive: its member of etcd answers`, RESET_FIRST)];
}

const RESET_FIRST = "Drain it, and run 'nodeboot reset' there first.";

/** A Node stays Ready for most of a minute after its death, and its clock may be wrong, so this watches its Lease. */
async function checkDead(run: Run, api: Api, node: Node): Promise<Finding> {
  const name = node.metadata.name;
  const read = async (): Promise<Lease['spec']> =>
    (await retry(run, () => find<Lease>(api, leasePath(name), run.signal)))?.spec;
  const { renewTime, leaseDurationSeconds = 40 } =
    readyCondition(node)?.status === 'Unknown' ? {} : ((await read()) ?? {});
  // A kubelet renews it four times in its duration.
  const until = performance.now() + (renewTime ? (leaseDurationSeconds * 1000 * 1.5) / 4 : 0);
  if (renewTime) run.reporter.step(`Waiting for a sign of life from ${name}`);
  while (performance.now() < until) {
    await sleep(500, run.signal);
    if ((await read())?.renewTime !== renewTime)
      return fail('NodeAlive', `${name} is alive: its kubelet reports to the cluster`, RESET_FIRST);
  }
  return pass('NodeAlive', `${name} does not report to the cluster`);
}
