import type { AdminResource } from '../cluster/admin-api.ts';
import type { Action } from '../engine/actions.ts';
import type { Kind } from '../engine/resource.ts';
import { openEtcd } from '../etcd/client.ts';
import { whileLocked } from '../etcd/disruption-lock.ts';
import { allowStatus } from '../kube/api.ts';
import { nodePath } from '../kube/objects.ts';
import { adminClient } from '../state/admin.ts';
import { retry } from '../support/waiting.ts';
import { type DeadNode, observeDeadNode } from './dead-node.observe.ts';

/** What the cluster has of a node that is dead. Its id is the name or address that the user gave. */
export type DeadNodeResource = AdminResource & DeadNode;

export const kind: Kind<DeadNodeResource> = {
  scope: 'cluster',
  around(run, { resources }, work) {
    const dead = (resources as DeadNodeResource[]).find(({ member }) => member);
    return dead ? whileLocked(run, { isRepair: true, kubeconfig: dead.kubeconfig }, work) : work();
  },
  async remove({ id, kubeconfig, node, member, mirrorPods }: DeadNodeResource, run) {
    const api = await adminClient(run, kubeconfig);
    const memberRemoval = (url: string): Action => ({
      action: 'remove-etcd-member',
      target: url,
      async perform() {
        // This checks the quorum again, now that the lock keeps other runs from stopping a member.
        const { voters, certificatesDir } = await observeDeadNode(run, api, id);
        return (await openEtcd(run, voters, certificatesDir)).remove(url, run);
      },
    });
    const deletion = (target: string, path: string, body: object): Action => ({
      action: 'delete',
      target,
      perform: () => retry(run, () => api.call('DELETE', path, { body, signal: run.signal }).catch(allowStatus(404))),
    });
    const { name = '', uid } = node?.metadata ?? {};
    return [
      ...(member?.peerURLs?.slice(0, 1).map(memberRemoval) ?? []),
      ...mirrorPods.map((pod) =>
        deletion(`Pod/kube-system/${pod}`, `/api/v1/namespaces/kube-system/pods/${pod}`, { gracePeriodSeconds: 0 }),
      ),
      // The Node goes last, because a second run finds the rest through it.
      ...(node ? [deletion(`node/${name}`, nodePath(name), { preconditions: { uid } })] : []),
    ];
  },
};
