import { type X509Certificate, createPublicKey } from 'node:crypto';
import { isAddress } from '../support/address.ts';
import { toBase64 } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { commonNameOf, expiryOf, parseCertificates } from './inspect.ts';
import { type Access, loadKubeconfig, type Reader } from './kubeconfig.ts';
import type { CertificateTemplate, KeyPair } from './x509.ts';

export const AUTHORITIES = {
  ca: { file: 'ca', commonName: 'kubernetes' },
  'front-proxy-ca': { file: 'front-proxy-ca', commonName: 'front-proxy-ca' },
  'etcd-ca': { file: 'etcd/ca', commonName: 'etcd-ca' },
};
export type AuthorityName = keyof typeof AUTHORITIES;

export type Identity = Omit<CertificateTemplate, 'notBefore' | 'notAfter'>;

/** A certificate starts this far in the past, as kubeadm's and the cluster's do, for hosts whose clocks lag. */
export const BACKDATED_MS = 5 * 60_000;

export async function issue(subject: Identity, key: string, validityMs: number, issuer?: KeyPair): Promise<string> {
  const { createCertificate } = await import('./x509.ts');
  const period = { notBefore: new Date(Date.now() - BACKDATED_MS), notAfter: new Date(Date.now() + validityMs) };
  return createCertificate({ ...subject, ...period }, key, issuer);
}

/** Whether a certificate, followed by any intermediates, leads to a CA of the bundle. */
export function isSignedBy(chain: string, bundle: string): boolean {
  const links = parseCertificates(chain);
  const roots = parseCertificates(bundle);
  for (const [index, link] of links.entries()) {
    const signs = (ca?: X509Certificate): boolean => !!ca && link.checkIssued(ca) && link.verify(ca.publicKey);
    if (roots.some(signs)) return true;
    if (!signs(links[index + 1])) break;
  }
  return false;
}

/** The present content of a kubeconfig, or undefined when there is no such file. */
export async function readKubeconfig(path: string, files: Reader): Promise<Access | undefined> {
  const text = await files.read(path);
  // The kubelet makes an empty file for a mount whose source is missing.
  return text ? loadKubeconfig(text, path, files, (problem) => unusable(`${path} ${problem}`)) : undefined;
}

export const embedded = ({ certificate, key }: KeyPair): Record<string, string> => ({
  'client-certificate-data': toBase64(certificate),
  'client-key-data': toBase64(key),
});

export const isNode = ({ commonName }: Identity): boolean => commonName.startsWith('system:node:');

/** Why a certificate will not do for a subject, if it will not. */
export function certificateProblem(leaf: X509Certificate, subject: Identity): string | undefined {
  const { commonName, altNames } = subject;
  if (hasExpired(leaf)) return `expired at ${formatTime(expiryOf(leaf))}`;
  if (isNotYetValid(leaf)) return `is not valid before ${formatTime(startOf(leaf))}`;
  if (isNode(subject) && commonNameOf(leaf) !== commonName) return `is not for ${commonName}`;
  const listed = leaf.subjectAltName?.toLowerCase().split(', ') ?? [];
  const missing = altNames?.find((name) =>
    isAddress(name) ? !leaf.checkIP(name) : !listed.includes(`dns:${name.toLowerCase()}`) && !leaf.checkHost(name),
  );
  return missing && `lacks the name ${missing}`;
}

export async function readPair(path: string, files: Reader): Promise<Partial<KeyPair>> {
  return { certificate: await files.read(`${path}.crt`), key: await files.read(`${path}.key`) };
}

export function publicKeyOf(key: string, path: string): string {
  try {
    return createPublicKey(key).export({ type: 'spki', format: 'pem' }).toString();
  } catch {
    throw unusable(`${path} is not a private key in PEM without a passphrase`);
  }
}

export const hasExpired = (certificate: X509Certificate): boolean => expiryOf(certificate).getTime() < Date.now();

export const startOf = (certificate: X509Certificate): number => Date.parse(certificate.validFrom);

/** The certificate was made while a clock was ahead, or this host's clock is behind. */
export const isNotYetValid = (certificate: X509Certificate): boolean => startOf(certificate) > Date.now();

export const isOutOfDate = (certificate: X509Certificate): boolean =>
  hasExpired(certificate) || isNotYetValid(certificate);

export const unusable = (
  message: string,
  hint = "Put the right file there, or move it away. To discard the whole cluster, run 'nodeboot reset'.",
): NodebootError => new NodebootError('PKI_UNUSABLE', message, hint);
