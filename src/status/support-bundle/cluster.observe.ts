// The allow-list of what a support bundle takes from the cluster. No Secret, ConfigMap or pod's spec is on it.
import type { Run } from '../../engine/run.ts';
import { ownEtcd } from '../../etcd/client.ts';
import { listKnownMembers } from '../../etcd/members.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { type Metadata, type Node, nodePath } from '../../kube/objects.ts';
import { adminClient } from '../../state/admin.ts';
import { nodeClient } from '../../state/identity.ts';
import type { Fields } from '../../support/data.ts';
import type { Item } from './items.observe.ts';

type List = { items?: (Fields & { metadata?: Metadata })[] };

const EVENT_FIELDS = ['lastTimestamp', 'type', 'reason', 'message'];

export function clusterItems({ identity, nodeName = '', role, pods }: Subject): Item[] {
  if (!identity) return [];
  const isControlPlane = role === 'control-plane';
  const get = async <T>(run: Run, path: string, isText?: boolean): Promise<T> => {
    const api = await (isControlPlane ? adminClient(run) : nodeClient(run));
    return api.call<T>('GET', path, { signal: run.signal, isText });
  };
  const list = async (run: Run, path: string, fields: string[]): Promise<Fields[] | undefined> =>
    (await get<List>(run, `/api/v1/namespaces/kube-system/${path}`)).items?.map((object) => ({
      name: object.metadata?.name,
      ...Object.fromEntries(fields.map((field) => [field, object[field]])),
    }));
  const ofNode: Item['read'] = async (run) => {
    const { metadata, spec, status } = await get<Node>(run, nodePath(nodeName));
    return { name: nodeName, labels: metadata?.labels, spec, status };
  };
  const ofControlPlane: Item[] = [
    { name: 'cluster/readyz.txt', read: (run) => get<string>(run, '/readyz?verbose', true) },
    { name: 'cluster/events.json', read: (run) => list(run, 'events?limit=500', EVENT_FIELDS) },
  ];
  const onNode = encodeURIComponent(`spec.nodeName=${nodeName}`);
  return [
    { name: 'cluster/node.json', read: ofNode },
    { name: 'cluster/pods.json', read: (run) => list(run, `pods?fieldSelector=${onNode}`, ['status']) },
    ...(isControlPlane ? ofControlPlane : []),
    ...(pods.etcd ? [{ name: 'cluster/etcd-members.json', read: readMembers }] : []),
  ];
}

const readMembers: Item['read'] = async (run) => listKnownMembers(await ownEtcd(run), run.signal);
