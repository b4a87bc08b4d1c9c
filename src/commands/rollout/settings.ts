// The settings that a cluster hands to nodes that join. A rollout stores its own only when nodes have proved them.
import type { Api } from '../../cluster/api.ts';
import { type ConfigMap, configMapPath } from '../../cluster/objects.ts';
import { fetchClusterSettings } from '../../cluster/settings.ts';
import { plainMode } from '../../config/mode.ts';
import type { Cluster } from '../../control-plane/cluster.ts';
import { configMap, renderClusterConfig } from '../../control-plane/config-maps.ts';
import { applyAside } from '../../engine/session.ts';
import { clusterOfStored } from '../../observe/existing-control-plane.ts';
import { RESOURCE_KINDS, resource } from '../../resources/kinds.ts';
import { type Change, clusterAfter, kubeletAfter } from '../../rollout/change.ts';
import { authorOf } from '../../rollout/record.ts';
import type { Fields } from '../../support/data.ts';
import { type ApiObject, objectName } from '../../support/object.ts';
import type { Waiting } from '../../support/waiting.ts';
import { parseYamlFields, toYaml } from '../../support/yaml.ts';
import type { Coordination } from './coordination.ts';

export interface Settings {
  kubelet: Fields;
  cluster: Cluster;
}

export async function readSettings(api: Api, waiting: Waiting): Promise<Settings> {
  const { kubeletConfig, clusterConfig } = await fetchClusterSettings(api, waiting);
  return { kubelet: kubeletConfig, cluster: clusterOfStored(clusterConfig) };
}

export interface SettingsMap {
  name: string;
  key: string;
  /** The text that the cluster is to have, from what it has. */
  after(change: Change, stored: Fields): string;
}

export const CLUSTER_MAP: SettingsMap = {
  name: 'kubeadm-config',
  key: 'ClusterConfiguration',
  // The first control plane stores the version.
  after: ({ cluster }, stored) => renderClusterConfig(clusterAfter({ cluster }, clusterOfStored(stored))),
};

export const KUBELET_MAP: SettingsMap = {
  name: 'kubelet-config',
  key: 'kubelet',
  after: (change, shared) => toYaml(kubeletAfter(change, { shared }).shared),
};

export const targetOfMap = ({ name }: SettingsMap): string => `ConfigMap/kube-system/${name}`;

/** The maps that the change alters, with their texts. */
export function alteredMaps(change: Change, stored: Settings): { map: SettingsMap; before: string; after: string }[] {
  const pairs = [[CLUSTER_MAP, { ...stored.cluster }] as const, [KUBELET_MAP, stored.kubelet] as const];
  return pairs
    .map(([map, fields]) => ({ map, before: map.after({}, fields), after: map.after(change, fields) }))
    .filter(({ before, after }) => before !== after);
}

/** Over the map as it is now, so that an edit since the rollout began is kept. */
export function storeSettings(run: Coordination, map: SettingsMap): Promise<void> {
  return run.call(async (api, signal) => {
    const { data } = await api.call<ConfigMap>('GET', configMapPath('kube-system', map.name), { signal });
    const text = data?.[map.key] ?? '';
    const after = map.after(run.rollout.change, parseYamlFields(text) ?? {});
    await updateObject(
      { ...run, signal },
      configMap(map.name, { [map.key]: text }),
      configMap(map.name, { [map.key]: after }),
    );
  });
}

/** Makes in the cluster the change from one form of an object to another. */
export function updateObject(run: Coordination, from: ApiObject, object: ApiObject): Promise<void> {
  const update = resource('api-object', objectName(object), { kubeconfig: run.kubeconfig, from, object });
  return applyAside({ ...run, author: authorOf(run.rollout) }, RESOURCE_KINDS, plainMode('rollout', []), [update]);
}
