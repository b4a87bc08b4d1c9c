// Whether a control plane that joins may take the place of a member of etcd.
import type { Run } from '../engine/run.ts';
import { type Api, find } from '../kube/api.ts';
import { NODE_LEASE_MS, isSilent, watchLease } from '../kube/liveness.observe.ts';
import { type Node, nodePath } from '../kube/objects.ts';
import { NodebootError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { retry, sleep } from '../support/waiting.ts';
import type { AskedMember } from './members.observe.ts';
import { type EtcdMember, nameOf } from './members.ts';

export function memberExists(member: EtcdMember, why: string, hint: string): NodebootError {
  const what = excerpt(`${nameOf(member)} at ${member.peerURLs?.join(', ')}`);
  return new NodebootError('ETCD_MEMBER_EXISTS', `etcd has a member ${what} already, and ${why}`, hint);
}

const alive = (member: EtcdMember, sign: string): NodebootError =>
  memberExists(
    member,
    `it is alive: ${sign}`,
    "Choose another name with --node-name, or run 'nodeboot reset' on that machine. Nothing was changed.",
  );

/** Throws unless none of the `leaving` answers, and those that stay have a quorum. Gives the client URLs of these. */
export function requireRemovable(members: AskedMember[], leaving: EtcdMember[]): string[] {
  const isLeaving = ({ ID }: EtcdMember): boolean => leaving.some((member) => member.ID === ID);
  const answering = members.find((member) => isLeaving(member) && member.status);
  if (answering) throw alive(answering, 'it answers');
  const staying = members.filter((member) => !isLeaving(member) && !member.isLearner);
  const down = staying.filter(({ status }) => !status?.hasLeader);
  if (down.length < staying.length / 2)
    return staying.flatMap(({ status, clientURLs = [] }) => (status?.hasLeader ? clientURLs : []));
  throw new NodebootError(
    'QUORUM_AT_RISK',
    `The member ${leaving.map(nameOf).join(', ')} of etcd is not replaced: of the ${staying.length} that would be left, ${down.map(nameOf).join(', ')} does not serve`,
    'Bring it back, and check that port 2379 is open between the control planes. Nothing was changed.',
  );
}

/**
 * A member that does not answer this host may still serve others, so the cluster must have lost its kubelet too.
 * Call this before this host's kubelet starts, since that renews the same Lease. If it has the Node already, a killed run
 * has made this check.
 */
export async function requireSilentKubelet(run: Run, api: Api, member: EtcdMember): Promise<void> {
  const name = nameOf(member);
  const look = watchLease(name);
  const { bootId } = await run.host.system.identity();
  for (let told = false; ; told = true) {
    const node = await retry(run, () => find<Node>(api, nodePath(name), run.signal));
    if (bootId && node?.status?.nodeInfo?.bootID === bootId) return;
    const { isAlive, ms } = await retry(run, () => look(api, run.signal));
    if (isAlive) throw alive(member, 'its kubelet reports to the cluster');
    if (isSilent(node) || ms >= NODE_LEASE_MS) return;
    if (!told) run.reporter.step(`Waiting for a sign of life from the earlier ${name}`);
    await sleep(1000, run.signal);
  }
}

/** etcd takes no new member while a voter is down, and nothing says whether that one is gone or is only rebooting. */
export function requireAllVoters(members: AskedMember[]): void {
  const down = members.filter(({ isLearner, status }) => !isLearner && !status).map(nameOf);
  if (down.length === 0) return;
  throw new NodebootError(
    'ETCD_UNAVAILABLE',
    `etcd takes no new member while ${down.join(', ')} does not answer`,
    `If ${down[0]} is joining or restarting, try again in a minute. If it is gone for good, join with --node-name ${down[0]} to replace it, or run 'nodeboot remove ${down[0]}' on a control plane. Nothing was changed.`,
  );
}
