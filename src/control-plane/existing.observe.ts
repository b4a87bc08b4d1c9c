import { isDeepStrictEqual } from 'node:util';
import { askFor } from '../cluster/admin-api.ts';
import { readStoredClusterConfig } from '../config/cluster-config.ts';
import type { Run } from '../engine/run.ts';
import { type ConfigMap, configMapPath } from '../kube/objects.ts';
import { type Cluster, withDefaults } from '../manifests/cluster.ts';
import { renderClusterConfig } from '../manifests/config-maps.render.ts';
import { dataDirOfPod, versionOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { readPods } from '../state/pods.observe.ts';
import { readRecord } from '../state/record.ts';
import type { Fields } from '../support/data.ts';
import { parseYamlFields } from '../support/yaml.ts';
import type { ExistingControlPlane } from './inputs.ts';

/** `mayAsk` lets it ask the API server for the cluster's settings. */
export async function readExistingControlPlane(
  run: Run,
  mayAsk: boolean,
  kubeconfig?: string,
): Promise<ExistingControlPlane> {
  const { target } = run.host;
  const [pods, record] = await Promise.all([readPods(target), readRecord(target)]);
  const dataDir = dataDirOfPod(pods.etcd) ?? record?.cluster.etcd.local?.dataDir;
  const hasRun = (dataDir ? await target.stat(`${dataDir}/member`) : pods['kube-apiserver']) !== undefined;
  const path = configMapPath('kube-system', 'kubeadm-config');
  const asked = mayAsk && (hasRun || kubeconfig) ? await askFor<ConfigMap>(run, path, kubeconfig) : undefined;
  const text = asked?.answer?.data?.ClusterConfiguration;
  const existing = { pods, record, hasRun, stored: asked ? (text ? 'present' : 'absent') : 'unknown' } as const;
  if (text) return withStoredSettings({ ...existing, cluster: undefined }, parseYamlFields(text) ?? {});

  // An upgrade by kubeadm leaves the record behind, and shows in the manifests.
  const [version, ...others] = new Set(COMPONENTS.slice(1).map((component) => versionOfPod(pods[component])));
  const isUpgraded = hasRun && version && others.length === 0;
  const cluster = record && isUpgraded ? { ...record.cluster, kubernetesVersion: version } : record?.cluster;
  return { ...existing, cluster };
}

/** A control plane whose cluster has this ClusterConfiguration. */
export function withStoredSettings(existing: ExistingControlPlane, fields: Fields): ExistingControlPlane {
  const { record } = existing;
  // The stored form of an old cluster cannot hold all that the record does.
  const isRecorded = record && isDeepStrictEqual(fields, parseYamlFields(renderClusterConfig(record.cluster)));
  return { ...existing, stored: 'present', cluster: isRecorded ? record.cluster : clusterOfStored(fields) };
}

export const clusterOfStored = (fields: Fields): Cluster => withDefaults(readStoredClusterConfig(fields), '');
