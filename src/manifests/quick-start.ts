// The defaults of a new cluster with the built-in network. kubeadm's make its first pods wait for some ten seconds.
import { isFields, mergeFields } from '../support/data.ts';
import type { ApiObject } from '../support/object.ts';
import { type Arg, type Cluster, argOf } from './cluster.ts';
import { listAt } from './read-pod.ts';

const MANAGER_ARGS: Arg[] = [
  // No controller runs until each has its service account, which at 20 calls a second takes five seconds.
  { name: 'kube-api-qps', value: '100' },
  { name: 'kube-api-burst', value: '200' },
  // Its first try at the lease comes before the API server has made its role.
  { name: 'leader-elect-retry-period', value: '1s' },
];

/** They become the cluster's own settings. Those that the user has given stay. */
export function withQuickStart(cluster: Cluster): Cluster {
  const { controllerManager } = cluster;
  const added = MANAGER_ARGS.filter(({ name }) => argOf(controllerManager, name) === undefined);
  const extraArgs = [...(controllerManager.extraArgs ?? []), ...added];
  return { ...cluster, controllerManager: { ...controllerManager, extraArgs } };
}

export const isQuickStartArg = ({ name, value }: Arg): boolean =>
  MANAGER_ARGS.some((arg) => arg.name === name && arg.value === value);

const QUICK_PROBE = { periodSeconds: 1, failureThreshold: 30 };

/** CoreDNS is asked every second and not every ten, and has the same half minute to fail in. A patch of either field stands alone. */
export function withQuickReadiness(deployment: ApiObject): ApiObject {
  const containers = listAt(deployment, 'spec', 'template', 'spec', 'containers').map((container) => {
    if (!isFields(container) || container.name !== 'coredns') return container;
    const probe = container.readinessProbe;
    if (!isFields(probe) || Object.keys(QUICK_PROBE).some((field) => field in probe)) return container;
    return mergeFields(container, { readinessProbe: QUICK_PROBE });
  });
  return mergeFields(deployment, { spec: { template: { spec: { containers } } } }) as ApiObject;
}
