import { runningPod, startsAfter } from '../control-plane/pods.render.ts';
import { COMMIT_POINT, KUBELET_SERVICE, NODE_CERTIFICATE } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import { COMPONENTS, type Component } from '../manifests/static-pod.render.ts';
import { kubeletHealth } from '../node/node.render.ts';
import type { RunningNode } from '../node/running-node.observe.ts';
import { isOutOfDate } from '../pki/cluster-pki.ts';
import type { KeyAlgorithm } from '../pki/keys.ts';
import { idsOf, resource } from '../registry/kinds.ts';
import type { ExistingNode } from '../state/existing-node.observe.ts';
import { isUsable } from '../state/identity.ts';
import { NodebootError } from '../support/errors.ts';
import { type HostCertificate, KUBELET_CLIENT, RENEW_BY_TOKEN, identityOf, isUrgent } from './host-certificate.ts';

/** The successor of a certificate that the host has. `token` authenticates a node whose own certificate has expired. */
export function renewalOf(
  held: HostCertificate,
  { identity }: ExistingNode,
  validityMs: number,
  token?: string,
): Resource {
  const { name, path, certificate, signer, usedBy } = held;
  const key = { algorithm: algorithmOf(certificate), renew: true };
  const credential = { ...key, subject: identityOf(certificate), signer, validityMs, usedBy };
  if (path.endsWith('.crt')) return resource('certificate', path, credential);
  if (name !== KUBELET_CLIENT) return resource('kubeconfig', path, { ...credential, server: '', clusterName: '' });
  if (signer) return resource('node-certificate', NODE_CERTIFICATE, { credential });
  if (token && identity?.nodeName && isOutOfDate(certificate)) {
    const access = { ...identity.access, certificate: undefined, key: undefined, token };
    return resource('node-certificate', NODE_CERTIFICATE, { request: { access, name: identity.nodeName } });
  }
  if (!isUsable(identity)) {
    const message = "This node's certificate has expired, so it cannot ask for another";
    throw new NodebootError('CREDENTIALS_INVALID', message, RENEW_BY_TOKEN);
  }
  // A node may ask the cluster for its next certificate, as its kubelet would when the time came.
  const request = { access: identity.access, name: identity.nodeName };
  return resource('node-certificate', NODE_CERTIFICATE, { request });
}

/** The kind of key to make for a certificate's successor. */
export function algorithmOf({ publicKey }: HostCertificate['certificate']): KeyAlgorithm {
  const { modulusLength: bits, namedCurve } = publicKey.asymmetricKeyDetails ?? {};
  if (bits === undefined) return namedCurve === 'prime256v1' ? 'ECDSA-P256' : 'ECDSA-P384';
  if (bits <= 2048) return 'RSA-2048';
  return bits <= 3072 ? 'RSA-3072' : 'RSA-4096';
}

/**
 * Restarts the kubelet and the components that have new certificates, one after the other, and proves them healthy.
 * With `keepsOnFailure`, the certificates stay even if that fails.
 */
export function restartResources(
  renewed: HostCertificate[],
  renewals: Resource[],
  node: RunningNode,
  keepsOnFailure = false,
): Resource[] {
  const { status, certificatesDir, socket } = node;
  const uses = (user: string): boolean => renewed.some(({ usedBy }) => usedBy === user);
  const needs = [...idsOf(renewals), COMMIT_POINT];
  const health = kubeletHealth(node);
  const pod = (component: Component): Resource[] =>
    runningPod({ component, socket }, certificatesDir, [...needs, health.id, ...startsAfter(component)]).map(
      (item) => ({ ...item, isUrgent: renewed.some(isUrgent) }),
    );
  // To put an expired certificate back helps nobody, and a control plane may be unhealthy until the others are renewed.
  const hasLapsed = renewed.some(({ certificate }) => isOutOfDate(certificate));
  return [
    ...(keepsOnFailure || hasLapsed ? [resource('commit-point', COMMIT_POINT, { needs: idsOf(renewals) })] : []),
    ...(uses('kubelet') ? [resource('service', KUBELET_SERVICE, { state: 'running', status, needs }), health] : []),
    ...COMPONENTS.filter((name) => uses(name) || (name === 'kube-apiserver' && uses('etcd'))).flatMap(pod),
  ];
}
