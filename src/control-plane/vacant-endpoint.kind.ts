import type { Kind, Resource } from '../engine/resource.ts';
import { type ControlPlane, sharedServer } from '../manifests/cluster.ts';
import { NodebootError } from '../support/errors.ts';
import { dataAtRisk } from '../support/findings.ts';
import { isApiServer } from './shared-endpoint.observe.ts';

/** No cluster answers yet at a new cluster's endpoint. Two clusters behind one balancer would each get half the writes. */
export interface VacantEndpoint extends Resource {
  node: ControlPlane;
}

export const kind: Kind<VacantEndpoint> = {
  scope: 'host',
  async compare({ id, node }, view) {
    const servers = node.reachedAt ?? [sharedServer(node)];
    // The request carries no credentials, so any certificate will do.
    const answers = await Promise.all(servers.map((server) => isApiServer(view, { server, insecure: true })));
    const server = servers[answers.indexOf(true)];
    if (!server) return [];
    // With the same CA and an external etcd, this host is one more API server of that cluster.
    const ca = node.cluster.etcd.external && (await view.host.target.read(`${node.cluster.certificatesDir}/ca.crt`));
    if (ca && (await isApiServer(view, { server, ca }))) return [];
    const message = `A cluster already answers at ${server}, and init would make a second one behind that address`;
    const hint =
      "To add this host to it, run 'nodeboot join --control-plane': on one of its control planes, 'nodeboot init phase upload-certs --upload-certs' and 'nodeboot token create --print-join-command' give what that needs.";
    const finding = dataAtRisk('ControlPlaneEndpoint', message, hint);
    const way = `${hint}\nIf the address is about to lead here instead: --ignore-preflight-errors=${finding.check}`;
    return [{ action: 'fix', target: id, refusal: new NodebootError('CLUSTER_EXISTS', message, way), finding }];
  },
};
