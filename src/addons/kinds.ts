// What nodeboot knows of Kubernetes' own kinds without a cluster.
import type { ApiObject } from '../support/object.ts';
import { groupOf } from './addon.ts';

const words = (text: string): string[] => text.split(/\s+/);

/** The kinds that manifests usually have, by the version that every supported cluster serves. */
export const BUILT_IN = new Map(
  Object.entries({
    v1: `Namespace ConfigMap Secret Service ServiceAccount Pod Endpoints LimitRange ResourceQuota PersistentVolume
      PersistentVolumeClaim`,
    'apps/v1': 'Deployment DaemonSet StatefulSet ReplicaSet',
    'batch/v1': 'Job CronJob',
    'policy/v1': 'PodDisruptionBudget',
    'autoscaling/v2': 'HorizontalPodAutoscaler',
    'rbac.authorization.k8s.io/v1': 'Role RoleBinding ClusterRole ClusterRoleBinding',
    'networking.k8s.io/v1': 'Ingress IngressClass NetworkPolicy',
    'storage.k8s.io/v1': 'StorageClass CSIDriver',
    'scheduling.k8s.io/v1': 'PriorityClass',
    'node.k8s.io/v1': 'RuntimeClass',
    'apiextensions.k8s.io/v1': 'CustomResourceDefinition',
    'apiregistration.k8s.io/v1': 'APIService',
    'admissionregistration.k8s.io/v1': `MutatingWebhookConfiguration ValidatingWebhookConfiguration
      ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding`,
  }).flatMap(([apiVersion, kinds]) => words(kinds).map((kind) => [kind, apiVersion] as const)),
);

// The group "extensions" is gone, and old manifests still name it.
const GROUPS = new Set(['extensions', ...[...BUILT_IN.values()].map(groupOf)]);

export const isCustom = ({ apiVersion }: ApiObject): boolean => !GROUPS.has(groupOf(apiVersion));

const WORKLOADS = words('Deployment DaemonSet StatefulSet ReplicaSet Job CronJob Pod');

export const isWorkload = (object: ApiObject): boolean => !isCustom(object) && WORKLOADS.includes(object.kind);

/** A pod finds its settings and rights there, and a webhook that is not up yet blocks only what comes after it. */
function stageOf(object: ApiObject): number {
  if (isCustom(object)) return 4;
  if (/^(Namespace|CustomResourceDefinition)$/.test(object.kind)) return 0;
  return /Webhook|Admission|^APIService$/.test(object.kind) ? 3 : isWorkload(object) ? 2 : 1;
}

/** In the order in which they are applied. */
export const inStages = <T extends { object: ApiObject }>(items: T[]): T[][] =>
  [0, 1, 2, 3, 4].map((stage) => items.filter(({ object }) => stageOf(object) === stage));

/** The only kinds that are ever pruned. None of them holds data, and a manifest can make each again as it was. */
export const PRUNED = words(`Deployment DaemonSet Job CronJob Service ServiceAccount Role RoleBinding ClusterRole
  ClusterRoleBinding PodDisruptionBudget HorizontalPodAutoscaler Ingress IngressClass NetworkPolicy PriorityClass APIService
  MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding`);

export const mayPrune = (object: ApiObject): boolean => !isCustom(object) && PRUNED.includes(object.kind);
