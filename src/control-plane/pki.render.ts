import type { Resource } from '../engine/resource.ts';
import { DEFAULT_ALGORITHM, sharedServer } from '../manifests/cluster.ts';
import { isHardeningArg } from '../manifests/hardening.ts';
import {
  CREDENTIAL_NAMES,
  type CredentialName,
  OWN_CLIENT,
  certificatePath,
  credentialEntry,
  identitiesOf,
} from '../manifests/pki-plan.ts';
import type { Component } from '../manifests/static-pod.render.ts';
import { AUTHORITIES, type AuthorityName, isNode } from '../pki/cluster-pki.ts';
import { resource } from '../registry/kinds.ts';
import { parseDuration } from '../support/duration.ts';
import { SUPER_ADMIN_KUBECONFIG } from '../support/paths.ts';
import type { ControlPlaneSpec } from './inputs.ts';

/** The credentials that a component reads. */
const usedBy = (component: Component): CredentialName[] =>
  CREDENTIAL_NAMES.filter((name) => credentialEntry(name).usedBy === component);

export const certificatesOf = (component: Component, certificatesDir: string): string[] =>
  usedBy(component).map((name) => certificatePath(name, certificatesDir));

/** The addresses that the cluster had, by its settings or by this host's record, if this run gives it another. */
export function movedFrom({ node, existing: { hasRun, cluster, record } }: ControlPlaneSpec): string[] {
  const earlier = hasRun ? [cluster, record?.cluster].filter((settings) => settings !== undefined) : [];
  return earlier
    .map((settings) => sharedServer({ ...node, cluster: settings }))
    .filter((server) => server !== sharedServer(node));
}

/** A server's list of cipher suites may leave out those that an ECDSA certificate needs. */
const namesCipherSuites = ({ node: { cluster }, host }: ControlPlaneSpec): boolean =>
  /cipher.suites/i.test(
    JSON.stringify([cluster.apiServer.extraArgs?.filter((arg) => !isHardeningArg(arg)), cluster.etcd, host.patches]),
  );

/**
 * The CAs, certificates and kubeconfigs of a control plane, which need the files that it gets from the cluster. They are
 * in the order of their use, since that is the order in which their slow RSA keys are made while the pods start.
 */
export function pkiResources(spec: ControlPlaneSpec, needs: string[] = []): Resource[] {
  const { cluster } = spec.node;
  const { certificatesDir: folder, encryptionAlgorithm: algorithm = DEFAULT_ALGORITHM, clusterName } = cluster;
  const ofLeaves = cluster.encryptionAlgorithm ?? (namesCipherSuites(spec) ? algorithm : 'ECDSA-P256');
  const holders = identitiesOf(spec.node);

  const authority = (name: AuthorityName): Resource => {
    const { file, commonName } = AUTHORITIES[name];
    const validityMs = parseDuration(cluster.caCertificateValidityPeriod) ?? 0;
    const phase = `certs/${name}`;
    return resource('authority', `${folder}/${file}`, { phase, needs, algorithm, commonName, validityMs });
  };
  const credential = (name: CredentialName, canWait = false): Resource => {
    const { subject, server } = holders[name];
    const signer = `${folder}/${AUTHORITIES[credentialEntry(name).authority].file}`;
    const [group, own] = server ? ['kubeconfig', name.slice(0, -5)] : ['certs', name];
    const fields = {
      phase: [`${group}/${own}`, ...(/^(super-admin|kubelet)$/.test(own) ? [] : [`control-plane-prepare/${group}`])],
      // With admin.conf the later, a run that is cut off never looks like one whose super-admin.conf was moved away.
      needs: [...needs, signer, ...(own === 'admin' ? [SUPER_ADMIN_KUBECONFIG] : [])],
      onRequest: own === 'super-admin' && spec.isSuperAdminRetired,
      // The kubelet's key is of the kind that it will rotate to.
      algorithm: isNode(subject) ? 'ECDSA-P256' : ofLeaves,
      validityMs: parseDuration(cluster.certificateValidityPeriod) ?? 0,
      usedBy: credentialEntry(name).usedBy,
    };
    const id = certificatePath(name, folder, spec.host.kubeconfigDir);
    const common = { ...fields, subject, signer, canWait };
    if (!server) return resource('certificate', id, common);
    return resource('kubeconfig', id, { ...common, server, clusterName, movedFrom: movedFrom(spec) });
  };

  const urgent = ['kubelet.conf', ...usedBy('etcd'), ...usedBy('kube-apiserver')];
  return [
    authority('ca'),
    credential('kubelet.conf'),
    authority('etcd-ca'),
    ...usedBy('etcd').map((name) => credential(name)),
    authority('front-proxy-ca'),
    resource('signing-key', `${folder}/sa`, { phase: 'certs/sa', needs, algorithm }),
    ...usedBy('kube-apiserver').map((name) => credential(name)),
    ...CREDENTIAL_NAMES.filter((name) => ![...urgent, OWN_CLIENT].includes(name)).map((name) => credential(name, true)),
    ...(spec.hasCaKey ? [{ ...credential(OWN_CLIENT, true), phase: undefined }] : []),
  ].filter(({ phase }) => cluster.etcd.local ?? !String(phase).includes('etcd'));
}
