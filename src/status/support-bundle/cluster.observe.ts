// The allow-list of what a support bundle takes from the cluster. No Secret, ConfigMap or pod's spec is on it.
import { listKnownMembers } from '../../etcd/members.ts';
import { type Metadata, type Node, nodePath } from '../../kube/objects.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { ownEtcd } from '../../etcd/client.ts';
import type { Run } from '../../engine/run.ts';
import { adminClient } from '../../state/admin.ts';
import { nodeClient } from '../../state/identity.ts';
import type { Fields } from '../../support/data.ts';
import type { Item } from './item.ts';

type List = { items?: (Fields & { metadata?: Metadata })[] };

export function clusterItems({ identity, nodeName = '', role, pods }: Subject): Item[] {
  if (!identity) return [];
  const get = async <T>(run: Run, path: string, isText?: boolean): Promise<T> =>
    (await (role === 'control-plane' ? adminClient(run) : nodeClient(run))).call<T>('GET', path, {
      signal: run.signal,
      isText,
    });
  const list =
    (path: string, pick: (object: Fields) => Fields): Item['read'] =>
    async (run) =>
      (await get<List>(run, path)).items?.map((object) => ({ name: object.metadata?.name, ...pick(object) }));
  const ofNode: Item['read'] = async (run) => {
    const { metadata, spec, status } = await get<Node>(run, nodePath(nodeName));
    return { name: nodeName, labels: metadata?.labels, spec, status };
  };
  const ofControlPlane: Item[] = [
    { name: 'cluster/readyz.txt', read: (run) => get<string>(run, '/readyz?verbose', true) },
    {
      name: 'cluster/events.json',
      read: list('/api/v1/namespaces/kube-system/events?limit=500', ({ lastTimestamp, type, reason, message }) => ({
        lastTimestamp,
        type,
        reason,
        message,
      })),
    },
  ];
  const onNode = encodeURIComponent(`spec.nodeName=${nodeName}`);
  return [
    { name: 'cluster/node.json', read: ofNode },
    {
      name: 'cluster/pods.json',
      read: list(`/api/v1/namespaces/kube-system/pods?fieldSelector=${onNode}`, ({ status }) => ({ status })),
    },
    ...(role === 'control-plane' ? ofControlPlane : []),
    ...(pods.etcd
      ? [
          {
            name: 'cluster/etcd-members.json',
            read: async (run: Run) => listKnownMembers(await ownEtcd(run), run.signal),
          },
        ]
      : []),
  ];
}
