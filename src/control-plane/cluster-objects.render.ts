import { isDeepStrictEqual } from 'node:util';
import type { ObjectUpdate } from '../cluster/api-object.kind.ts';
import { certsAccess } from '../cluster/uploaded-certs.ts';
import { settingsInFiles } from '../config/config.ts';
import { daemonOf, guardsJoins } from '../config/group-spec.ts';
import { asStored } from '../config/stored.ts';
import { CONTROL_PLANE_ROLE } from '../kube/objects.ts';
import type { Taint } from '../kubelet/taints.ts';
import { sharedServer } from '../manifests/cluster.ts';
import { clusterInfoObjects, kubeadmConfigObjects, kubeletConfigObjects } from '../manifests/config-maps.render.ts';
import { corednsObjects } from '../manifests/coredns.render.ts';
import { kubeProxyObjects } from '../manifests/kube-proxy.render.ts';
import { type Patch, type PatchTarget, applyPatches } from '../manifests/patches.ts';
import {
  AUTO_APPROVAL_BINDING,
  KUBELET_CLIENT_BINDING,
  adminBindings,
  bootstrapRules,
} from '../manifests/rbac.render.ts';
import type { NodeRequest } from '../node/inputs.ts';
import { type ControlPlaneRecord, digestOf, lastApplied } from '../state/record.ts';
import { type Fields, diffFields, dig, digString, isEmpty } from '../support/data.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { sharedKubeletConfig } from './cluster-settings.render.ts';
import type { ControlPlaneSpec } from './inputs.ts';

/** API objects, by the phase that they belong to. A disabled add-on's are applied only on request. */
export type ClusterObjects = [phase: string | string[], objects: ApiObject[], isDisabled?: boolean][];

export const API_PHASES = [
  'upload-config',
  'upload-certs',
  'mark-control-plane',
  'bootstrap-token',
  'addon',
  'show-join-command',
];
export const PROXY_CONFIG = 'ConfigMap/kube-system/kube-proxy';

interface ObjectInputs extends Pick<ControlPlaneSpec, 'host' | 'node' | 'proxyEnv'> {
  ca: string;
  kubeletConfig: Fields;
  proxyConfig: Fields;
}

/** What init puts into a cluster, apart from Secrets. */
export function clusterObjects(inputs: ObjectInputs): ClusterObjects {
  const { host, node, ca, kubeletConfig } = inputs;
  const { cluster } = node;
  const uploads = host.config.documents.NodebootConfiguration?.uploadCerts;
  const isGuarded = guardsJoins(daemonOf(host.config), cluster);
  const rules = bootstrapRules().filter(({ metadata }) => !isGuarded || metadata.name !== AUTO_APPROVAL_BINDING);
  return [
    [API_PHASES, adminBindings()],
    ['upload-config/kubeadm', kubeadmConfigObjects(cluster)],
    ['upload-config/kubelet', kubeletConfigObjects(kubeletConfig)],
    ['upload-certs', uploads ? certsAccess() : []],
    ['bootstrap-token', [...rules, ...clusterInfoObjects(sharedServer(node), ca)]],
    ...addonObjects(inputs, host.patches),
  ];
}

export function addonObjects(
  inputs: Pick<ObjectInputs, 'node' | 'proxyEnv' | 'proxyConfig'>,
  patches: Patch[],
): ClusterObjects {
  const { cluster } = inputs.node;
  const patched = (objects: ApiObject[], kind: string, target: PatchTarget): ApiObject[] =>
    objects.map((object) => (object.kind === kind ? applyPatches(object, target, patches) : object));
  const proxy = kubeProxyObjects(inputs.node, inputs.proxyConfig, inputs.proxyEnv);
  return [
    ['addon/coredns', patched(corednsObjects(cluster), 'Deployment', 'corednsdeployment'), cluster.dns.disabled],
    ['addon/kube-proxy', patched(proxy, 'DaemonSet', 'kubeproxydaemonset'), cluster.proxy.disabled],
  ];
}

/** How an object that exists is updated, if not as a whole. */
export function updateOf(object: ApiObject, { node, existing, record, ignoresRecord }: ControlPlaneSpec): ObjectUpdate {
  // The Corefile and the number of DNS servers are an administrator's to tune.
  if (objectName(object) === 'ConfigMap/kube-system/coredns') return { update: { data: null } };
  if (dig(object, 'spec', 'replicas') === 2) return { update: { spec: { replicas: null } } };
  if (objectName(object) !== PROXY_CONFIG || !existing.cluster || ignoresRecord) return {};

  // So is kube-proxy's config. Only the fields that differ between the last run and this run are changed.
  const earlier = kubeProxyObjects({ ...node, cluster: existing.cluster }, record.proxyConfig ?? {}, []);
  const before = earlier.find((item) => objectName(item) === PROXY_CONFIG);
  const read = (map: unknown, key: string): Fields => parseYamlFields(digString(map, 'data', key) ?? '') ?? {};
  const patches = Object.keys(object.data as Fields).map(
    (key) => [key, diffFields(read(before, key), read(object, key))] as const,
  );
  return { update: { data: null }, dataPatches: Object.fromEntries(patches) };
}

export const tokenResourceId = (index: number | 'shown'): string => `token/${index}`;

export const taintsOf = ({ spec }: NodeRequest): Taint[] =>
  spec.taints ?? [{ key: CONTROL_PLANE_ROLE, effect: 'NoSchedule' }];

/** The record that a run starts from. */
export function startingRecord(inputs: Omit<ControlPlaneSpec, 'record'>, ca: string): ControlPlaneRecord {
  const { host, node, existing } = inputs;
  const { hasRun, cluster: running, record: stored } = existing;
  const { state } = host.existing;
  const proxyConfig = (hasRun && (stored?.proxyConfig ?? state?.inputs.KubeProxyConfiguration)) || {};
  const known = { applied: {}, ...(hasRun && stored) };
  const appliedFiles = hasRun || stored?.appliedFiles ? lastApplied(stored, state) : settingsInFiles(host.config);
  const files = { ...appliedFiles, ...stored?.pendingFiles, ...settingsInFiles(host.config) };
  const isPending =
    hasRun && host.mode.command === 'init' && !isDeepStrictEqual(asStored(files), asStored(appliedFiles));
  const ofFiles = { appliedFiles, pendingFiles: isPending ? files : undefined };
  const record: ControlPlaneRecord = { ...known, version: 1, cluster: node.cluster, proxyConfig, ...ofFiles };
  const isFirstInit = host.mode.command === 'init' && state?.command === 'join' && isEmpty(record.applied);
  const isUpgraded = running?.kubernetesVersion !== stored?.cluster.kubernetesVersion;
  if (!running || existing.stored === 'absent' || !(isFirstInit || isUpgraded)) return record;

  // What kubeadm or another control plane put into the cluster counts as applied: it may be newer than nodeboot's.
  const kubeletConfig = sharedKubeletConfig(host, running, hasRun, {});
  const all = clusterObjects({ ...inputs, ca, node: { ...node, cluster: running }, kubeletConfig, proxyConfig });
  const objects = all.flatMap(([phase, list, isDisabled]) => (isDisabled || phase === 'upload-certs' ? [] : list));
  // Only newer releases of kubeadm make this binding.
  const made = objects.filter(({ metadata }) => metadata.name !== KUBELET_CLIENT_BINDING);
  const digests = Object.fromEntries(made.map((object) => [objectName(object), digestOf(object)]));
  const applied = { [tokenResourceId(0)]: digestOf(''), ...record.applied, ...digests };
  return { ...record, applied, taints: record.taints ?? taintsOf(host) };
}
