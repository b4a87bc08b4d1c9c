import * as z from 'zod/mini';
import type { FileSet } from '../manifests/carried-files.ts';
import { NETWORK_KEY, POD_NETWORKS, type PodNetwork } from '../manifests/pod-network.ts';
import { type Fields, digString } from '../support/data.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { type Api, badReply, hasStatus, retryOnStatus } from './api.ts';
import { asBootstrapper } from './discovery.observe.ts';
import { confirmingRefusals } from './forbidden.ts';
import { type ConfigMap, configMapPath } from './objects.ts';

/** What a kubeadm cluster tells its nodes. */
export interface ClusterSettings {
  /** The KubeletConfiguration that all nodes share. */
  kubeletConfig: Fields;
  /** The ClusterConfiguration. */
  clusterConfig: Fields;
  /** The files that rollouts have carried to the control planes, if any ever has. */
  files?: FileSet;
  addons?: AddonIds;
  /** If `init` has named one. */
  podNetwork?: PodNetwork;
}

/** The key beside the ClusterConfiguration, in its ConfigMap, that names those files. */
export const FILES_KEY = 'NodebootFiles';

export const FILE_SET = z.object({ id: z.string().check(z.regex(/^[\da-f]*$/)), paths: z.array(z.string()) });

/** The key that gives the id of each add-on's stored copy, by the add-on's name. */
export const ADDONS_KEY = 'NodebootAddons';

export const ADDON_IDS = z.record(z.string(), z.string().check(z.regex(/^[\da-f]+$/)));
export type AddonIds = z.infer<typeof ADDON_IDS>;

/** All add-ons that the cluster is to have, and the names of those to apply. */
export const ADDONS_CHANGE = z.object({ ids: ADDON_IDS, given: z.array(z.string()) });
export type AddonsChange = z.infer<typeof ADDONS_CHANGE>;

/** What a revision has besides the two configs. */
export function attachmentsIn(map: ConfigMap | undefined): Pick<ClusterSettings, 'files' | 'addons'> {
  const read = (key: string): unknown => parseYamlFields(digString(map, 'data', key) ?? '');
  const files = FILE_SET.safeParse(read(FILES_KEY)).data;
  const addons = ADDON_IDS.safeParse(read(ADDONS_KEY)).data;
  return { ...(files && { files }), ...(addons && { addons }) };
}

function networkIn(map: ConfigMap): Pick<ClusterSettings, 'podNetwork'> {
  const podNetwork = POD_NETWORKS.find((name) => name === map.data?.[NETWORK_KEY]?.trim());
  return podNetwork ? { podNetwork } : {};
}

/** In one request. */
export async function readNetworkSettings(api: Api, signal: AbortSignal): Promise<Partial<ClusterSettings>> {
  const map = await api.call<ConfigMap>('GET', configMapPath('kube-system', 'kubeadm-config'), { signal });
  return { clusterConfig: parseYamlFields(map.data?.ClusterConfiguration ?? ''), ...networkIn(map) };
}

/** A bootstrap token may be refused for a time. A node or an administrator that is refused stays so. */
export function fetchClusterSettings(
  client: Api,
  waiting: Waiting,
  { withToken = false } = {},
): Promise<ClusterSettings> {
  const api = withToken ? client : confirmingRefusals(client);
  const read = async (name: string, key: string): Promise<[Fields, ConfigMap]> => {
    const map = await api.call<ConfigMap>('GET', configMapPath('kube-system', name), { signal: waiting.signal });
    const fields = parseYamlFields(digString(map, 'data', key) ?? '');
    if (fields) return [fields, map];
    throw badReply(api.server, `has no YAML under "${key}" in the ConfigMap kube-system/${name}`);
  };
  // One after the other: a second connection's handshake costs more than a second round trip.
  const readBoth = async (): Promise<ClusterSettings> => {
    const [clusterConfig, map] = await read('kubeadm-config', 'ClusterConfiguration');
    const [kubeletConfig] = await read('kubelet-config', 'kubelet').catch((error: Error) => {
      // Before 1.24 the name ended in the cluster's version, and no role covers the plain name.
      const minor = /\d+\.\d+/.exec(digString(clusterConfig, 'kubernetesVersion') ?? '')?.[0];
      if (!minor || !hasStatus(error, 403, 404)) throw error;
      return read(`kubelet-config-${minor}`, 'kubelet').catch(() => Promise.reject(error));
    });
    return { clusterConfig, kubeletConfig, ...attachmentsIn(map), ...networkIn(map) };
  };
  const hint = "A cluster that kubeadm or nodeboot made has it. See 'kubeadm init phase upload-config'.";
  const attempt = (): Promise<ClusterSettings> => readBoth().catch(retryOnStatus([404], hint));
  return retry(waiting, () => (withToken ? asBootstrapper(attempt()) : attempt()));
}
