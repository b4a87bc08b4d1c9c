import * as z from 'zod/mini';
import { memberId } from '../engine/ids.ts';
import type { Kind, Resource, View } from '../engine/resource.ts';
import type { ControlPlane } from '../manifests/cluster.ts';
import { etcdIdentity } from '../manifests/etcd.render.ts';
import { NodebootError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { withDeadline } from '../support/waiting.ts';
import { openEtcd, removalHint } from './client.ts';
import { planLeaving } from './leaving.apply.ts';
import { etcdCredentialToJoin, etcdToJoin } from './members.observe.ts';
import { type EtcdMember, initialClusterOf, memberAt } from './members.ts';

/**
 * This node in the cluster's etcd. It comes in three resources, each of which needs the one before: `checked` that etcd
 * has a quorum and room for it, a `learner`, whose output is the list for --initial-cluster, and a `voter`.
 */
export interface Member extends Resource {
  state: 'checked' | 'learner' | 'voter';
  node: ControlPlane;
  /** The member's etcd has run on this host, or has a manifest here. */
  isHere: boolean;
}

type Found = { urls: string[]; members: EtcdMember[] };

const LEAVES_WITHIN_MS = 20_000;

export const kind: Kind<Member> = {
  scope: 'cluster',
  async compare(member, view) {
    const { name, peerUrl } = etcdIdentity(member.node);
    const { id, state } = member;
    if (state === 'checked') view.outputs.set(id, await view.timed('etcd', () => check(member, view)));
    const { members = [] } = (view.outputs.get(memberId('checked')) ?? {}) as Partial<Found>;
    const own = memberAt(members, peerUrl);
    const needsVote = state === 'voter' && (!own || own.isLearner);
    if (state !== 'learner') return needsVote ? [{ action: 'promote-etcd-member', target: peerUrl, hidden: !own }] : [];
    const all = own ? members : [...members, { ID: '0', peerURLs: [peerUrl] }];
    view.outputs.set(id, initialClusterOf(all, peerUrl, name));
    return own ? [] : [{ action: 'add-etcd-member', target: peerUrl, entries: [] }];
  },
  async apply({ id, state, node }, _, step) {
    const { name, peerUrl } = etcdIdentity(node);
    const { urls } = step.outputs.get(memberId('checked')) as Found;
    const { certificatesDir } = node.cluster;
    const etcd = await openEtcd(step, urls, certificatesDir);
    if (state === 'voter') {
      step.reporter.step('Waiting for etcd to catch up, to give it a vote');
      const reporter = { ...step.reporter, step: (line: string) => step.reporter.debug(line) };
      return etcd.promote(peerUrl, { ...step, reporter });
    }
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

async function check({ node, isHere }: Member, view: View): Promise<Found> {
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
  const clash = own?.name && !isHere ? own : members.find((member) => member !== own && member.name === name);
  if (!clash) return { urls, members };
  throw new NodebootError(
    'ETCD_MEMBER_EXISTS',
    `etcd has a member ${excerpt(`${clash.name} at ${clash.peerURLs?.join(', ')}`)} already, and this host does not have its data`,
    `If that control plane is gone for good, ${removalHint(clash)}, and join again.`,
  );
}
