import * as z from 'zod/mini';
import { memberId } from '../engine/ids.ts';
import type { Kind, Resource, Step, View } from '../engine/resource.ts';
import type { ControlPlane } from '../manifests/cluster.ts';
import { etcdIdentity } from '../manifests/etcd.render.ts';
import { ADMIN_KUBECONFIG } from '../support/paths.ts';
import { withDeadline } from '../support/waiting.ts';
import { openEtcd, removalHint } from './client.ts';
import { memberExists, requireAllVoters, requireRemovable, requireSilentKubelet } from './dead-member.observe.ts';
import { whileLocked } from './disruption-lock.ts';
import { planLeaving } from './leaving.apply.ts';
import { apiToJoin, askMembers, etcdCredentialToJoin, etcdToJoin } from './members.observe.ts';
import { type Etcd, type EtcdMember, initialClusterOf, memberAt, nameOf } from './members.ts';

/**
 * This node in the cluster's etcd. It comes in three resources, each of which needs the one before: `checked` that etcd
 * has a quorum and room for it, a `learner`, whose output is the list for --initial-cluster, and a `voter`.
 */
export interface Member extends Resource {
  state: 'checked' | 'learner' | 'voter';
  node: ControlPlane;
  /** The member's etcd has run on this host, or has a manifest here. */
  isHere: boolean;
  /** A dead member that has its name or its address is removed first. */
  replaces?: boolean;
}

/** `members` are those that stay. */
type Found = { urls: string[]; members: EtcdMember[]; dead: EtcdMember[] };

const LEAVES_WITHIN_MS = 20_000;

export const kind: Kind<Member> = {
  scope: 'cluster',
  async compare(member, view) {
    const { name, peerUrl } = etcdIdentity(member.node);
    const { id, state } = member;
    if (state === 'checked') view.outputs.set(id, await view.timed('etcd', () => check(member, view)));
    const { members = [], dead = [] } = (view.outputs.get(memberId('checked')) ?? {}) as Partial<Found>;
    const own = memberAt(members, peerUrl);
    const needsVote = state === 'voter' && (!own || own.isLearner);
    if (state !== 'learner') return needsVote ? [{ action: 'promote-etcd-member', target: peerUrl, hidden: !own }] : [];
    const all = own ? members : [...members, { ID: '0', peerURLs: [peerUrl] }];
    view.outputs.set(id, initialClusterOf(all, peerUrl, name));
    const removals = dead.map(({ peerURLs }) => ({ action: 'remove-etcd-member', target: String(peerURLs) }));
    return [...removals, ...(own ? [] : [{ action: 'add-etcd-member', target: peerUrl, entries: [] }])];
  },
  async apply({ id, state, node }, _, step) {
    const { name, peerUrl } = etcdIdentity(node);
    const { urls, dead } = step.outputs.get(memberId('checked')) as Found;
    const { certificatesDir } = node.cluster;
    const etcd = await openEtcd(step, urls, certificatesDir);
    if (state === 'voter') {
      step.reporter.step('Waiting for etcd to catch up, to give it a vote');
      const reporter = { ...step.reporter, step: (line: string) => step.reporter.debug(line) };
      return etcd.promote(peerUrl, { ...step, reporter });
    }
    if (dead.length > 0) await removeDead(step, etcd, dead, certificatesDir);
    step.reporter.step('Adding this node to etcd as a learner');
    await step.record({ kind: 'etcd-member', target: peerUrl, urls, certificatesDir });
    step.outputs.set(id, initialClusterOf(await etcd.addLearner(peerUrl, step), peerUrl, name));
  },
  remove: planLeaving,

  entrySchema: () => z.object({ urls: z.array(z.url()).check(z.minLength(1)), certificatesDir: z.string() }),
  undo: ({ target, urls, certificatesDir }, run) => ({
    // The member goes while its etcd still runs. Stopping one that has a vote could cost the cluster its quorum.
    async leave() {
      run.reporter.step("Removing this node's etcd member");
      const etcd = await openEtcd(run, urls as string[], certificatesDir as string);
      await withDeadline(undefined, LEAVES_WITHIN_MS, (signal) => etcd.remove(target, { ...run, signal }));
    },
  }),
};

async function check({ node, isHere, replaces }: Member, view: View): Promise<Found> {
  const { name, peerUrl, clientUrl } = etcdIdentity(node);
  const { certificatesDir } = node.cluster;
  view.reporter.step("Checking the cluster's etcd");
  const { urls: all } = await etcdToJoin(view, view, node);
  const urls = all.some((url) => url !== clientUrl) ? all.filter((url) => url !== clientUrl) : all;
  const credential = await etcdCredentialToJoin(view, view, node);
  const etcd = await openEtcd(view, urls, certificatesDir, credential);
  const members = await etcd.members(view);
  const own = memberAt(members, peerUrl);
  // A member that has run before and has lost its data cannot come back under the same ID.
  const dead = members.filter((member) => (member === own ? own.name && !isHere : member.name === name));
  if (dead[0] && (!replaces || isHere)) {
    const hint = `If that control plane is gone for good, ${removalHint(dead[0])}, and join again.`;
    throw memberExists(dead[0], 'this host does not have its data', hint);
  }
  if (!replaces || (own && !dead[0])) return { urls, members, dead };

  const asked = await askMembers(view, members, certificatesDir, credential);
  if (!dead[0]) return (requireAllVoters(asked), { urls, members, dead });
  const voters = requireRemovable(asked, dead);
  for (const member of dead) await requireSilentKubelet(view, await apiToJoin(view, view, node), member);
  return { urls: voters, members: members.filter((member) => !dead.includes(member)), dead };
}

/** Nothing undoes this. It looks again under the lock, since a member that another run was restarting is back by then. */
function removeDead(step: Step, etcd: Etcd, dead: EtcdMember[], certificatesDir: string): Promise<void> {
  return whileLocked(step, { isRepair: false, kubeconfig: ADMIN_KUBECONFIG }, async () => {
    const members = await askMembers(step, await etcd.members(step), certificatesDir);
    requireRemovable(members, dead);
    for (const member of members.filter(({ ID }) => dead.some((found) => found.ID === ID))) {
      step.reporter.step(`Removing the dead member ${nameOf(member)} from etcd`);
      await etcd.remove(member.peerURLs![0]!, step);
    }
  });
}
