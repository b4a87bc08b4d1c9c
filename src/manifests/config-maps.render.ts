import { isDeepStrictEqual } from 'node:util';
import { type Fields, mergeFields, toBase64 } from '../support/data.ts';
import { type ApiObject, systemObject } from '../support/object.ts';
import { toYaml } from '../support/yaml.ts';
import { type Cluster, type Extras, minorOf, withDefaults } from './cluster.ts';
import { ANONYMOUS, BOOTSTRAPPERS, NODES, readAccess } from './rbac.render.ts';

/** The two objects that hold a cluster's settings, by their ids as resources. */
export const CLUSTER_SETTINGS = 'ConfigMap/kube-system/kubeadm-config';
export const KUBELET_SETTINGS = 'ConfigMap/kube-system/kubelet-config';

/** For hints. */
export const EDIT_SETTINGS = "'kubectl -n kube-system edit cm kubeadm-config'";

export function kubeadmConfigObjects(cluster: Cluster): ApiObject[] {
  const map = configMap('kubeadm-config', { ClusterConfiguration: renderClusterConfig(cluster) });
  return [map, ...readAccess('kubeadm:nodes-kubeadm-config', map, [BOOTSTRAPPERS, NODES])];
}

export function kubeletConfigObjects(config: Fields): ApiObject[] {
  const map = configMap('kubelet-config', { kubelet: toYaml(config) });
  return [map, ...readAccess('kubeadm:kubelet-config', map, [NODES, BOOTSTRAPPERS])];
}

export function clusterInfoObjects(server: string, ca: string): ApiObject[] {
  const cluster = { server, 'certificate-authority-data': toBase64(ca) };
  const kubeconfig = toYaml({ apiVersion: 'v1', kind: 'Config', clusters: [{ name: '', cluster }] });
  const map = configMap('cluster-info', { kubeconfig }, { namespace: 'kube-public' });
  return [map, ...readAccess('kubeadm:bootstrap-signer-clusterinfo', map, [ANONYMOUS])];
}

export const configMap = (name: string, data: Record<string, string>, metadata?: Fields): ApiObject =>
  systemObject('v1', 'ConfigMap', name, { data, metadata });

/** In the newest form that the cluster's own kubeadm reads. */
export function renderClusterConfig(cluster: Cluster): string {
  const [version, fields] = minorOf(cluster) >= 31 ? ['v1beta4', cluster] : ['v1beta3', asV1beta3(cluster)];
  return toYaml({ apiVersion: `kubeadm.k8s.io/${version}`, kind: 'ClusterConfiguration', ...fields });
}

/** The settings that the stored form has no place for. */
export function settingsNotStored(cluster: Cluster): string[] {
  if (minorOf(cluster) >= 31) return [];
  const defaults = withDefaults({ featureGates: asV1beta3(cluster).featureGates as Cluster['featureGates'] }, '');
  const { apiServer, controllerManager, scheduler, etcd } = cluster;
  const components: Record<string, Extras> = { apiServer, controllerManager, scheduler, etcd: etcd.local ?? {} };
  return [
    ...V1BETA4_FIELDS.filter((field) => !isDeepStrictEqual(cluster[field], defaults[field])),
    ...(cluster.dns.disabled ? ['dns.disabled'] : []),
    ...Object.entries(components).flatMap(([name, { extraEnvs = [], extraArgs = [] }]) => [
      ...(extraEnvs.length > 0 ? [`${name}.extraEnvs`] : []),
      ...(new Set(extraArgs.map((arg) => arg.name)).size < extraArgs.length ? [`repeated ${name}.extraArgs`] : []),
    ]),
  ];
}

const V1BETA4_FIELDS = [
  'proxy',
  'encryptionAlgorithm',
  'certificateValidityPeriod',
  'caCertificateValidityPeriod',
] as const;

function asV1beta3(cluster: Cluster): Fields {
  const older = ({ extraArgs }: Extras): Fields => ({
    extraEnvs: null,
    extraArgs: extraArgs && Object.fromEntries(extraArgs.map(({ name, value }) => [name, value])),
  });
  const patch = {
    ...Object.fromEntries(V1BETA4_FIELDS.map((field) => [field, null])),
    apiServer: older(cluster.apiServer),
    controllerManager: older(cluster.controllerManager),
    scheduler: older(cluster.scheduler),
    etcd: { local: cluster.etcd.local && older(cluster.etcd.local) },
    dns: { disabled: null },
    featureGates: cluster.encryptionAlgorithm === 'ECDSA-P256' ? { PublicKeysECDSA: true } : undefined,
  };
  return mergeFields({ ...cluster }, patch);
}
