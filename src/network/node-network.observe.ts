// The pod network that a node is to have.
import type { Host } from '../host/host.ts';
import type { ClusterSettings } from '../kube/settings.observe.ts';
import { subnetsOf } from '../manifests/cluster.ts';
import { isBuiltin } from '../manifests/pod-network.ts';
import type { CheckContext, ObservedNode } from '../node/inputs.ts';
import { askSettings } from '../node/preflight/cni.observe.ts';
import { USUAL_FOLDERS } from '../runtime/cni.observe.ts';
import { isCidr, networkOf } from '../support/address.ts';
import { digString } from '../support/data.ts';
import type { Finding } from '../support/findings.ts';
import { checkHostFor } from './preflight.observe.ts';
import { type NetworkRecord, readNetworkRecord } from './record.ts';

export interface WantedNetwork {
  record: NetworkRecord;
  /** Whether the host can begin to carry it. One that carries it already is not checked. */
  check(): Promise<Finding[]>;
}

/** Undefined unless the settings name the built-in network. */
export async function findWantedNetwork(
  host: Host,
  { kubelet, installing }: ObservedNode,
  { podNetwork, clusterConfig }: Partial<ClusterSettings>,
): Promise<WantedNetwork | undefined> {
  if (!isBuiltin(podNetwork)) return undefined;
  const present = await readNetworkRecord(host.target);
  const runtime = await askSettings(host, kubelet.facts.criSocket.value);
  const folder = runtime?.networkFolder ?? present?.folder ?? '/etc/cni/net.d';
  const read = (field: string): string[] =>
    subnetsOf(digString(clusterConfig, 'networking', field)).flatMap((subnet) =>
      isCidr(subnet) ? networkOf(subnet) : [],
    );
  const record = {
    version: 1 as const,
    podNetwork,
    subnets: read('podSubnet'),
    serviceSubnets: read('serviceSubnet'),
    folder,
  };
  const plugins = installing ? undefined : (runtime?.pluginFolders ?? USUAL_FOLDERS);
  return { record, check: async () => (present ? [] : checkHostFor(host, record, plugins)) };
}

export const checkPodNetwork = async ({ host, node }: CheckContext): Promise<Finding[]> =>
  (await (await findWantedNetwork(host, node, node.kubelet.settings))?.check()) ?? [];
