// The settings that a cluster hands to nodes that join. A rollout stores its own only when nodes have proved them.
import { clusterOfStored } from '../control-plane/existing.observe.ts';
import type { Api } from '../kube/api.ts';
import {
  ADDONS_KEY,
  type AddonIds,
  type ClusterSettings,
  FILES_KEY,
  fetchClusterSettings,
} from '../kube/settings.observe.ts';
import type { FileSet } from '../manifests/carried-files.ts';
import type { Cluster } from '../manifests/cluster.ts';
import { renderClusterConfig } from '../manifests/config-maps.render.ts';
import type { Fields } from '../support/data.ts';
import type { Waiting } from '../support/waiting.ts';
import { toYaml } from '../support/yaml.ts';
import { type SettingsChange, clusterAfter, filesAfter, kubeletAfter } from '../upgrade/settings-change.ts';

export interface Settings {
  kubelet: Fields;
  cluster: Cluster;
  files?: FileSet;
  addons?: AddonIds;
}

export const settingsOf = ({ kubeletConfig, clusterConfig, files, addons }: ClusterSettings): Settings => ({
  kubelet: kubeletConfig,
  cluster: clusterOfStored(clusterConfig),
  files,
  addons,
});

export const readSettings = async (api: Api, waiting: Waiting): Promise<Settings> =>
  settingsOf(await fetchClusterSettings(api, waiting));

export interface SettingsMap {
  name: string;
  key: string;
  /** The text that the cluster is to have, from what it has. */
  after(change: SettingsChange, stored: Fields): string;
}

export const CLUSTER_MAP: SettingsMap = {
  name: 'kubeadm-config',
  key: 'ClusterConfiguration',
  // The first control plane stores the version.
  after: ({ cluster }, stored) => renderClusterConfig(clusterAfter({ cluster }, clusterOfStored(stored))),
};

export const FILES_MAP: SettingsMap = {
  name: 'kubeadm-config',
  key: FILES_KEY,
  after: (change, stored) => toYaml({ id: '', paths: [], ...filesAfter(change, stored as FileSet) }),
};

/** No node has to prove it, so `alteredMaps` leaves it out. */
export const ADDONS_MAP: SettingsMap = {
  name: 'kubeadm-config',
  key: ADDONS_KEY,
  after: ({ addons }, stored) => toYaml(addons?.ids ?? stored),
};

export const KUBELET_MAP: SettingsMap = {
  name: 'kubelet-config',
  key: 'kubelet',
  after: (change, shared) => toYaml(kubeletAfter(change, { shared }).shared),
};

/** The maps that the change alters, with their texts. */
export function alteredMaps(
  change: SettingsChange,
  stored: Settings,
): { map: SettingsMap; before: string; after: string }[] {
  const pairs = [
    [FILES_MAP, { ...stored.files }],
    [CLUSTER_MAP, { ...stored.cluster }],
    [KUBELET_MAP, stored.kubelet],
  ] as const;
  return pairs
    .map(([map, fields]) => ({ map, before: map.after({}, fields), after: map.after(change, fields) }))
    .filter(({ before, after }) => before !== after);
}
