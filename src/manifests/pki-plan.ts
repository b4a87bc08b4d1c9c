import type { AuthorityName, Identity } from '../pki/cluster-pki.ts';
import { hostOf } from '../support/address.ts';
import { KUBERNETES_FOLDER } from '../support/paths.ts';
import {
  type Cluster,
  type ControlPlane,
  apiServiceAddress,
  argOf,
  kubeletServer,
  localServer,
  sharedServer,
} from './cluster.ts';
import { ENCRYPTION_FLAG } from './encryption.ts';
import { hostPathOf } from './mounts.ts';
import { ADMINS_GROUP, KUBELET_CLIENT_USER, OWN_USER, kubeletClientHasOwnRole } from './rbac.render.ts';
import type { Component } from './static-pod.render.ts';

interface Entry {
  /** Below the certificates folder, without an extension. A kubeconfig has none. */
  file?: string;
  authority: AuthorityName;
  /** The component that must restart to use a new one. */
  usedBy?: Component;
}

/** The one credential that kubeadm does not have. A control plane works without it. */
export const OWN_CLIENT = 'nodeboot-client';

/** The credentials of a control-plane node, under kubeadm's names. */
const CREDENTIALS = {
  apiserver: { file: 'apiserver', authority: 'ca', usedBy: 'kube-apiserver' },
  'apiserver-kubelet-client': { file: 'apiserver-kubelet-client', authority: 'ca', usedBy: 'kube-apiserver' },
  'front-proxy-client': { file: 'front-proxy-client', authority: 'front-proxy-ca', usedBy: 'kube-apiserver' },
  'etcd-server': { file: 'etcd/server', authority: 'etcd-ca', usedBy: 'etcd' },
  'etcd-peer': { file: 'etcd/peer', authority: 'etcd-ca', usedBy: 'etcd' },
  'etcd-healthcheck-client': { file: 'etcd/healthcheck-client', authority: 'etcd-ca' },
  'apiserver-etcd-client': { file: 'apiserver-etcd-client', authority: 'etcd-ca', usedBy: 'kube-apiserver' },
  'admin.conf': { authority: 'ca' },
  'super-admin.conf': { authority: 'ca' },
  'kubelet.conf': { authority: 'ca' },
  'controller-manager.conf': { authority: 'ca', usedBy: 'kube-controller-manager' },
  'scheduler.conf': { authority: 'ca', usedBy: 'kube-scheduler' },
  [OWN_CLIENT]: { file: OWN_CLIENT, authority: 'ca' },
} satisfies Record<string, Entry>;

export type CredentialName = keyof typeof CREDENTIALS;

export const CREDENTIAL_NAMES = Object.keys(CREDENTIALS) as CredentialName[];

export const credentialEntry = (name: CredentialName): Entry => CREDENTIALS[name];

/** A kubeconfig's path, or that of a certificate and its key without the extension. */
export function credentialPath(
  name: CredentialName,
  certificatesDir: string,
  kubeconfigDir = KUBERNETES_FOLDER,
): string {
  const { file } = credentialEntry(name);
  return file ? `${certificatesDir}/${file}` : `${kubeconfigDir}/${name}`;
}

/** Whether a file is one of the cluster's CAs, certificates, keys or kubeconfigs. */
export function isClusterCredential(path: string, certificatesDir: string): boolean {
  const others = ['ca', 'ca-signing', 'ca-bridge', 'front-proxy-ca', 'etcd/ca', 'sa'].map(
    (file) => `${certificatesDir}/${file}`,
  );
  const own = CREDENTIAL_NAMES.map((name) => credentialPath(name, certificatesDir));
  return [...others, ...own, `${KUBERNETES_FOLDER}/bootstrap-kubelet.conf`].includes(
    path.replace(/\.(crt|key|pub)$/, ''),
  );
}

/** The file that holds a credential's certificate. */
export const certificatePath = (name: CredentialName, certificatesDir: string, kubeconfigDir?: string): string =>
  credentialPath(name, certificatesDir, kubeconfigDir) + (credentialEntry(name).file ? '.crt' : '');

/** The cluster's CA as its predecessors have signed it, so that a client which trusts only those still accepts the API server. */
export const bridgePath = (signer: string): string => `${signer}-bridge.crt`;

export const SHARED_BRIDGE = 'ca-bridge.crt';
export const SHARED_ENCRYPTION = 'encryption-config';

/** The files that nodeboot shares besides those of `sharedPaths`, if the cluster has them. */
export function moreSharedPaths({ certificatesDir, apiServer }: Cluster): Record<string, string | undefined> {
  const file = argOf(apiServer, ENCRYPTION_FLAG) ?? '';
  const mounts = [
    { name: '', hostPath: certificatesDir, mountPath: certificatesDir },
    ...(apiServer.extraVolumes ?? []),
  ];
  return { [SHARED_BRIDGE]: bridgePath(`${certificatesDir}/ca`), [SHARED_ENCRYPTION]: hostPathOf(mounts, file) };
}

/** The files that all control planes of a cluster have alike, by their key in the kubeadm-certs Secret. */
export function sharedPaths({ certificatesDir, etcd: { external } }: Cluster): Record<string, string | undefined> {
  const pathOf = (file: string): string => `${certificatesDir}/${file}`;
  const own = ['ca.crt', 'ca.key', 'front-proxy-ca.crt', 'front-proxy-ca.key', 'sa.key', 'sa.pub'];
  const ofEtcd = external
    ? {
        'external-etcd-ca.crt': external.caFile,
        'external-etcd.crt': external.certFile,
        'external-etcd.key': external.keyFile,
      }
    : { 'etcd-ca.crt': pathOf('etcd/ca.crt'), 'etcd-ca.key': pathOf('etcd/ca.key') };
  return { ...Object.fromEntries(own.map((file) => [file, pathOf(file)])), ...ofEtcd };
}

interface Holder {
  subject: Identity;
  /** For a kubeconfig. */
  server?: string;
}

export function identitiesOf(node: ControlPlane): Record<CredentialName, Holder> {
  const { cluster, nodeName, address } = node;
  const client = (commonName: string, ...organizations: string[]): Holder => ({
    subject: { commonName, organizations, usages: ['client'] },
  });
  const holder = (commonName: string, usages: Identity['usages'], altNames: string[]): Holder => ({
    subject: { commonName, usages, altNames: [...new Set(altNames)] },
  });
  const member = (extra: string[] = []): Holder =>
    holder(nodeName, ['server', 'client'], [nodeName, 'localhost', address, '127.0.0.1', '::1', ...extra]);
  const shared = sharedServer(node);
  const names = [nodeName, ...serviceNames(cluster), address, hostOf(shared), ...(cluster.apiServer.certSANs ?? [])];
  const kubeletClientGroups = kubeletClientHasOwnRole(cluster) ? [] : [ADMINS_GROUP];
  return {
    apiserver: holder('kube-apiserver', ['server'], names),
    'apiserver-kubelet-client': client(KUBELET_CLIENT_USER, ...kubeletClientGroups),
    'front-proxy-client': client('front-proxy-client'),
    'etcd-server': member(cluster.etcd.local?.serverCertSANs),
    'etcd-peer': member(cluster.etcd.local?.peerCertSANs),
    'etcd-healthcheck-client': client('kube-etcd-healthcheck-client'),
    'apiserver-etcd-client': client('kube-apiserver-etcd-client'),
    'admin.conf': { ...client('kubernetes-admin', ADMINS_GROUP), server: shared },
    'super-admin.conf': { ...client('kubernetes-super-admin', 'system:masters'), server: shared },
    'kubelet.conf': { ...client(`system:node:${nodeName}`, 'system:nodes'), server: kubeletServer(node) },
    'controller-manager.conf': { ...client('system:kube-controller-manager'), server: localServer(node) },
    'scheduler.conf': { ...client('system:kube-scheduler'), server: localServer(node) },
    [OWN_CLIENT]: client(OWN_USER),
  };
}

const serviceNames = (cluster: Cluster): string[] => [
  ...['', '.default', '.default.svc', `.default.svc.${cluster.networking.dnsDomain}`].map((end) => `kubernetes${end}`),
  apiServiceAddress(cluster),
];
