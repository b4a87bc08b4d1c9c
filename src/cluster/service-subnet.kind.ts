import type { Kind } from '../engine/resource.ts';
import { find } from '../kube/api.ts';
import { API_SERVICE_PATH } from '../kube/objects.ts';
import { type Cluster, apiServiceAddress } from '../manifests/cluster.ts';
import { adminClient } from '../state/admin.ts';
import { sameAddress } from '../support/address.ts';
import { digString } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { retry } from '../support/waiting.ts';
import type { AdminResource } from './admin-api.ts';

/**
 * Proof that the cluster has the Services that the config describes. An etcd that was restored or shared may hold
 * others, and the DNS address would then be wrong. Its output is true.
 */
export interface ServiceSubnet extends AdminResource {
  cluster: Cluster;
}

export const kind: Kind<ServiceSubnet> = {
  scope: 'cluster',
  async verify({ id, kubeconfig, cluster }, step) {
    const api = await adminClient(step, kubeconfig);
    const found = digString(await retry(step, () => find(api, API_SERVICE_PATH, step.signal)), 'spec', 'clusterIP');
    step.outputs.set(id, true);
    if (!found || sameAddress(found, apiServiceAddress(cluster))) return;
    throw new NodebootError(
      'CONFIG_INVALID',
      `The cluster's own Service has the address ${found}, which is not the first of ${cluster.networking.serviceSubnet}`,
      'Give the --service-cidr that the cluster was made with.',
    );
  },
};
