// A rollout that gives a cluster the local balancer, or takes it away.
import { serverOfCluster } from '../../cluster/admin-api.ts';
import { planPublishedAddress } from '../../control-plane/published-address.observe.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import type { Api } from '../../kube/api.ts';
import { type Node, isControlPlane } from '../../kube/objects.ts';
import type { Cluster } from '../../manifests/cluster.ts';
import { BALANCER_SERVER, hasLocalBalancer } from '../../support/balancer-address.ts';
import { type Finding, fail, fatal } from '../../support/findings.ts';
import { someOf } from '../../support/text.ts';
import { clusterAfter } from '../../upgrade/settings-change.ts';
import { BALANCER_PROTOCOL, announcementOf, isAway } from '../node-labels.ts';
import { isRealNode, nameOf } from '../nodes.observe.ts';
import type { Rollout } from '../record.ts';
import type { Settings } from '../stored-settings.ts';

export const BALANCER_CHECK = 'LocalBalancer';

/** What points kube-proxy and joining nodes at the balancer of this cluster, or away from the one that it had. */
export function planClients(run: Run, api: Api, cluster: Cluster, kubeconfig?: string): Promise<Resource[]> {
  const serverAfter = (server: string): string | Promise<string> =>
    hasLocalBalancer(cluster) || server === BALANCER_SERVER
      ? serverOfCluster(api, cluster.controlPlaneEndpoint, run)
      : server;
  return planPublishedAddress(api, serverAfter, run.signal, kubeconfig);
}

export const lacksBalancer = (node: Node): boolean => isRealNode(node) && !announcementOf(node)?.balancer;

type Planned = { rollout: Rollout; stored: Settings; all: Node[]; clients: Resource[] };

/** kube-proxy has one address for all nodes, so each must be able to follow. */
export function checkBalancer({ rollout, stored, all, clients }: Planned): Finding[] {
  const next = clusterAfter(rollout.change, stored.cluster);
  if (clients.length === 0 && hasLocalBalancer(next) === hasLocalBalancer(stored.cluster)) return [];
  if (rollout.selector)
    return [fatal(BALANCER_CHECK, 'The local balancer is for the whole cluster', 'Leave --selector out.')];
  if (!next.controlPlaneEndpoint && all.filter(isControlPlane).length > 1)
    return [
      fatal(
        BALANCER_CHECK,
        'Without the local balancer, several control planes need an endpoint',
        'Roll out a file with localBalancer: false and a controlPlaneEndpoint.',
      ),
    ];
  const cannot = (node: Node): boolean => {
    const { takesPart, protocol = 0 } = announcementOf(node) ?? {};
    return isAway(node) || !takesPart || protocol < BALANCER_PROTOCOL;
  };
  const unable = hasLocalBalancer(next) ? all.filter(lacksBalancer).filter(cannot).map(nameOf) : [];
  if (unable.length === 0) return [];
  const hint =
    "Each needs to be up, with this nodeboot's daemon taking part in rollouts. On a node without the balancer, kube-proxy is cut off until 'nodeboot upgrade node' runs there.";
  return [fail(BALANCER_CHECK, `These nodes cannot take the local balancer now: ${someOf(unable)}`, hint)];
}
