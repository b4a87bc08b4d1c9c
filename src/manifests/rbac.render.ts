import type { Fields } from '../support/data.ts';
import type { ApiObject } from '../support/object.ts';
import { type Cluster, minorOf } from './cluster.ts';

export const ADMINS_GROUP = 'kubeadm:cluster-admins';
/** Who nodeboot is on a control plane. */
export const OWN_USER = 'nodeboot:control-plane';
export const KUBELET_CLIENT_USER = 'kube-apiserver-kubelet-client';
export const KUBELET_CLIENT_BINDING = 'kubeadm:apiserver-kubelet-client';

const API_GROUP = 'rbac.authorization.k8s.io';
const group = (name: string): Fields => ({ apiGroup: API_GROUP, kind: 'Group', name });
const user = (name: string): Fields => ({ apiGroup: API_GROUP, kind: 'User', name });

export const BOOTSTRAPPERS = group('system:bootstrappers:kubeadm:default-node-token');
export const NODES = group('system:nodes');
export const ANONYMOUS = user('system:anonymous');
export const serviceAccount = (name: string): Fields => ({ kind: 'ServiceAccount', name, namespace: 'kube-system' });

const FIRST_PATCH_WITH_ROLE: Record<number, number> = { 33: 12, 34: 8, 35: 5, 36: 1 };

/** Newer clusters give the API server's kubelet client a role of its own, in place of the administrators' group. */
export function kubeletClientHasOwnRole(cluster: Cluster): boolean {
  const minor = minorOf(cluster);
  const patch = Number.parseInt(cluster.kubernetesVersion.split('.')[2] ?? '');
  return minor > 36 || patch >= (FIRST_PATCH_WITH_ROLE[minor] ?? Infinity);
}

/**
 * What admin.conf and the API server need before they can do anything. The second is for every version, since the
 * kubeadm that adds a control plane or renews its certificates may be newer than the cluster.
 */
export const adminBindings = (): ApiObject[] => [
  clusterBinding(ADMINS_GROUP, 'cluster-admin', group(ADMINS_GROUP)),
  clusterBinding(KUBELET_CLIENT_BINDING, 'system:kubelet-api-admin', user(KUBELET_CLIENT_USER)),
];

/** With it, the administrators' binding can be deleted without shutting nodeboot out. */
export const ownBinding = (): ApiObject => clusterBinding(OWN_USER, 'cluster-admin', user(OWN_USER));

const CSR_ROLE = 'system:certificates.k8s.io:certificatesigningrequests';

export const AUTO_APPROVAL_BINDING = 'kubeadm:node-autoapprove-bootstrap';
/** On that binding: the control planes that approve joins themselves, and have taken its subjects away. */
export const APPROVERS_ANNOTATION = 'nodeboot/approvers';

/** With this, the controller manager approves a bootstrap token's request for any name. */
export const autoApproval = (): ApiObject =>
  clusterBinding(AUTO_APPROVAL_BINDING, `${CSR_ROLE}:nodeclient`, BOOTSTRAPPERS);

/** Lets a join see within seconds that a Node of its name is alive. */
export function nodeLeaseAccess(): ApiObject[] {
  const rule = { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get'] };
  return boundRole({ name: 'nodeboot:get-node-leases', namespace: 'kube-node-lease' }, rule, [BOOTSTRAPPERS]);
}

/** Lets a bootstrap token get a node's certificate, and a node renew its own. */
export const bootstrapRules = (): ApiObject[] => [
  clusterRole('kubeadm:get-nodes', [{ apiGroups: [''], resources: ['nodes'], verbs: ['get'] }]),
  clusterBinding('kubeadm:get-nodes', 'kubeadm:get-nodes', BOOTSTRAPPERS),
  clusterBinding('kubeadm:kubelet-bootstrap', 'system:node-bootstrapper', BOOTSTRAPPERS),
  autoApproval(),
  clusterBinding('kubeadm:node-autoapprove-certificate-rotation', `${CSR_ROLE}:selfnodeclient`, NODES),
];

/** A Role called `name`, and its binding, that let `subjects` read one ConfigMap or Secret. */
export function readAccess(name: string, { kind, metadata: target }: ApiObject, subjects: Fields[]): ApiObject[] {
  const rule = { apiGroups: [''], resources: [`${kind.toLowerCase()}s`], resourceNames: [target.name], verbs: ['get'] };
  return boundRole({ name, namespace: target.namespace }, rule, subjects);
}

function boundRole(metadata: ApiObject['metadata'], rule: Fields, subjects: Fields[]): ApiObject[] {
  const binding = { roleRef: { apiGroup: API_GROUP, kind: 'Role', name: metadata.name }, subjects };
  return [rbac('Role', metadata, { rules: [rule] }), rbac('RoleBinding', metadata, binding)];
}

export const clusterRole = (name: string, rules: Fields[]): ApiObject => rbac('ClusterRole', { name }, { rules });

export function clusterBinding(name: string, role: string, subject: Fields): ApiObject {
  const roleRef = { apiGroup: API_GROUP, kind: 'ClusterRole', name: role };
  return rbac('ClusterRoleBinding', { name }, { roleRef, subjects: [subject] });
}

function rbac(kind: string, metadata: ApiObject['metadata'], body: Fields): ApiObject {
  return { apiVersion: `${API_GROUP}/v1`, kind, metadata, ...body };
}
