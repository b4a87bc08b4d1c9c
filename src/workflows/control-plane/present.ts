import { find } from '../../cluster/api.ts';
import { type ConfigMap, configMapPath } from '../../cluster/objects.ts';
import { readStoredClusterConfig } from '../../config/cluster-config.ts';
import { type Cluster, withDefaults } from '../../control-plane/cluster.ts';
import { renderClusterConfig } from '../../control-plane/config-maps.ts';
import { hostPathOfPod } from '../../control-plane/read-pod.ts';
import { COMPONENTS, type Component, manifestPath } from '../../control-plane/static-pod.ts';
import type { Files } from '../../host/files.ts';
import type { Fields } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { withDeadline } from '../../support/waiting.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import type { Run } from '../run.ts';
import { adminAccess, localAccess } from './admin.ts';
import { type ControlPlaneRecord, readRecord } from './record.ts';

export type Pods = Partial<Record<Component, Fields>>;

/** The control plane that a host has already, whoever made it. */
export interface Present {
  pods: Pods;
  record: ControlPlaneRecord | undefined;
  /** It has run before: its etcd has data, or with an external etcd, its API server has a manifest. */
  hasRun: boolean;
  /** The cluster's settings, from the cluster if it answers, and else from the record. */
  cluster: Cluster | undefined;
  /** Whether the cluster has answered, and had its ClusterConfiguration. */
  stored: 'present' | 'absent' | 'unknown';
}

/** No control plane has run here, and none has a manifest. */
export const isBare = ({ hasRun, pods }: Present): boolean => !hasRun && Object.keys(pods).length === 0;

export async function readPods(files: Files): Promise<Pods> {
  const read = async (component: Component): Promise<[Component, Fields | undefined]> => [
    component,
    parseYamlFields((await files.read(manifestPath(component))) ?? ''),
  ];
  return Object.fromEntries((await Promise.all(COMPONENTS.map(read))).filter(([, pod]) => pod));
}

export const dataDirOf = (pods: Pods, record: ControlPlaneRecord | undefined): string | undefined =>
  hostPathOfPod(pods.etcd, 'etcd-data') ?? record?.cluster.etcd.local?.dataDir;

export async function findPresent(run: Run, mayAsk: boolean, kubeconfig?: string): Promise<Present> {
  const { target } = run.host;
  const [pods, record] = await Promise.all([readPods(target), readRecord(target)]);
  const dataDir = dataDirOf(pods, record);
  const hasRun = (dataDir ? await target.stat(`${dataDir}/member`) : pods['kube-apiserver']) !== undefined;
  const text = mayAsk && (hasRun || kubeconfig) ? await askForConfig(run, pods, kubeconfig) : undefined;
  const stored = text === undefined ? 'unknown' : text ? 'present' : 'absent';
  // The stored form of an old cluster cannot hold all that the record does.
  const isRecorded = !text || (record && text === renderClusterConfig(record.cluster));
  return {
    pods,
    record,
    hasRun,
    stored,
    cluster: isRecorded ? record?.cluster : clusterOfStored(parseYamlFields(text) ?? {}),
  };
}

export const clusterOfStored = (fields: Fields): Cluster => withDefaults(readStoredClusterConfig(fields), '');

const PATIENCE_MS = 3000;

/** Empty when the cluster has none, and undefined when it does not say. */
async function askForConfig(run: Run, pods: Pods, kubeconfig: string | undefined): Promise<string | undefined> {
  try {
    const admin = await adminAccess((path) => run.host.target.read(path), kubeconfig);
    const api = run.connect(kubeconfig ? admin : localAccess(admin, pods));
    const map = await withDeadline(run.signal, PATIENCE_MS, (signal) =>
      find<ConfigMap>(api, configMapPath('kube-system', 'kubeadm-config'), signal),
    ).finally(() => api.close());
    return map?.data?.ClusterConfiguration ?? '';
  } catch (error) {
    if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
    run.reporter.debug(`The cluster's configuration is not known: ${error.message}`);
    return undefined;
  }
}
