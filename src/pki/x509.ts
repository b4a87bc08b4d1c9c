// Loading @peculiar/x509 is slow, so callers reach this module through a dynamic import().
import 'reflect-metadata';
import { createPrivateKey, createPublicKey, randomBytes, webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { isAddress } from '../support/address.ts';

export interface Subject {
  commonName: string;
  organizations?: string[];
}

export interface CertificateTemplate extends Subject {
  /** DNS names and IP addresses. */
  altNames?: string[];
  usages: ('server' | 'client')[];
  isCa?: boolean;
  notBefore: Date;
  notAfter: Date;
}

/** A certificate and its private key, both in PEM. */
export interface KeyPair {
  certificate: string;
  key: string;
}

export async function createCsr(subject: Subject & { altNames?: string[] }, key: string): Promise<string> {
  const { keys, signingAlgorithm } = await importKeys(key);
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    name: nameOf(subject),
    extensions: altNameExtensions(subject.altNames),
    keys,
    signingAlgorithm,
  });
  return `${request.toString('pem')}\n`;
}

/** What a certificate request asks for. */
export interface Request {
  commonNames: string[];
  organizations: string[];
  dnsNames: string[];
  addresses: string[];
  hasOtherNames: boolean;
}

/** Undefined unless it is one request, and its own key has signed it. */
export async function readRequest(pem: string): Promise<Request | undefined> {
  try {
    // With several, the signer might read another than this does.
    if (pem.split('-----BEGIN').length !== 2) return undefined;
    const request = new x509.Pkcs10CertificateRequest(pem);
    const lists = request.extensions.filter((item) => item instanceof x509.SubjectAlternativeNameExtension);
    if (lists.length > 1 || request.attributes.length > 1 || !(await request.verify())) return undefined;
    const names = lists[0]?.names.toJSON() ?? [];
    const ofType = (wanted: string): string[] => names.flatMap(({ type, value }) => (type === wanted ? value : []));
    return {
      commonNames: request.subjectName.getField('CN'),
      organizations: request.subjectName.getField('O'),
      dnsNames: ofType('dns'),
      addresses: ofType('ip'),
      hasOtherNames: names.some(({ type }) => type !== 'dns' && type !== 'ip'),
    };
  } catch {
    return undefined;
  }
}

/** Whether two requests have the same key, subject and names. Text that is no request has none. */
export function isSameRequest(...requests: [string, string]): boolean {
  const meaningOf = (pem: string): string => {
    const { subject, publicKey, extensions } = new x509.Pkcs10CertificateRequest(pem);
    const names = extensions.flatMap((item) =>
      item instanceof x509.SubjectAlternativeNameExtension ? item.names.toJSON() : [],
    );
    return JSON.stringify([subject, publicKey.toString('hex'), names.map(({ value }) => value).sort()]);
  };
  try {
    return meaningOf(requests[0]) === meaningOf(requests[1]);
  } catch {
    return false;
  }
}

/** A certificate for `key`, signed by `issuer`, or by the key itself when there is none. */
export async function createCertificate(template: CertificateTemplate, key: string, issuer?: KeyPair): Promise<string> {
  const own = await importKeys(key);
  const signer = issuer ? await importKeys(issuer.key) : own;
  const authority = issuer && new x509.X509Certificate(issuer.certificate);
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: newSerialNumber(),
    subject: nameOf(template),
    issuer: authority?.subjectName ?? nameOf(template),
    notBefore: template.notBefore,
    notAfter: template.notAfter,
    publicKey: own.keys.publicKey,
    signingKey: signer.keys.privateKey,
    signingAlgorithm: signer.signingAlgorithm,
    extensions: await extensionsOf(template, own.keys.publicKey, authority),
  });
  return `${certificate.toString('pem')}\n`;
}

/** Whether a CA may sign another CA. */
export const maySignCas = (ca: string): boolean =>
  new x509.X509Certificate(ca).getExtension(x509.BasicConstraintsExtension)?.pathLength !== 0;

/** The CA `pem`, with its name, key and lifetime, as `issuer` signs it. */
export async function crossSign(pem: string, issuer: KeyPair): Promise<string> {
  const ca = new x509.X509Certificate(pem);
  const authority = new x509.X509Certificate(issuer.certificate);
  const signer = await importKeys(issuer.key);
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: newSerialNumber(),
    subject: ca.subjectName,
    issuer: authority.subjectName,
    notBefore: ca.notBefore,
    notAfter: ca.notAfter,
    publicKey: ca.publicKey,
    signingKey: signer.keys.privateKey,
    signingAlgorithm: signer.signingAlgorithm,
    extensions: [
      ...ca.extensions.filter((item) => !(item instanceof x509.AuthorityKeyIdentifierExtension)),
      ...authorityKeyExtensions(authority),
    ],
  });
  return `${certificate.toString('pem')}\n`;
}

const newSerialNumber = (): string => `01${randomBytes(15).toString('hex')}`;

const nameOf = ({ commonName, organizations = [] }: Subject): x509.Name =>
  new x509.Name([...organizations.map((name) => ({ O: [name] })), { CN: [commonName] }]);

function altNameExtensions(altNames: string[] = []): x509.Extension[] {
  const names = altNames.map((value): x509.JsonGeneralName => ({ type: isAddress(value) ? 'ip' : 'dns', value }));
  return names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : [];
}

function authorityKeyExtensions(authority: x509.X509Certificate | undefined): x509.Extension[] {
  const keyId = authority?.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  return keyId ? [new x509.AuthorityKeyIdentifierExtension(keyId)] : [];
}

async function extensionsOf(
  { usages, isCa = false, altNames }: CertificateTemplate,
  publicKey: webcrypto.CryptoKey,
  authority?: x509.X509Certificate,
): Promise<x509.Extension[]> {
  const { digitalSignature, keyEncipherment, keyCertSign } = x509.KeyUsageFlags;
  const extensions: x509.Extension[] = [
    new x509.KeyUsagesExtension(digitalSignature | keyEncipherment | (isCa ? keyCertSign : 0), true),
    new x509.BasicConstraintsExtension(isCa, undefined, true),
  ];
  if (usages.length > 0) {
    extensions.push(new x509.ExtendedKeyUsageExtension(usages.map((usage) => x509.ExtendedKeyUsage[`${usage}Auth`])));
  }
  extensions.push(...altNameExtensions(altNames));
  if (isCa) extensions.push(await x509.SubjectKeyIdentifierExtension.create(publicKey));
  return [...extensions, ...authorityKeyExtensions(authority)];
}

const CURVES: Record<string, { namedCurve: string; hash: string }> = {
  prime256v1: { namedCurve: 'P-256', hash: 'SHA-256' },
  secp384r1: { namedCurve: 'P-384', hash: 'SHA-384' },
  secp521r1: { namedCurve: 'P-521', hash: 'SHA-512' },
};

async function importKeys(
  pem: string,
): Promise<{ keys: webcrypto.CryptoKeyPair; signingAlgorithm: { name: string; hash: string } }> {
  const key = createPrivateKey(pem);
  const curve = CURVES[key.asymmetricKeyDetails?.namedCurve ?? ''];
  const algorithm = curve ? { name: 'ECDSA', ...curve } : { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
  // OpenSSL takes a JWK's numbers directly, where any other form goes through its slow decoders.
  const secret = key.export({ format: 'jwk' });
  const open = createPublicKey(key).export({ format: 'jwk' });
  const [privateKey, publicKey] = await Promise.all([
    webcrypto.subtle.importKey('jwk', secret, algorithm, false, ['sign']),
    webcrypto.subtle.importKey('jwk', open, algorithm, true, ['verify']),
  ]);
  return { keys: { privateKey, publicKey }, signingAlgorithm: algorithm };
}
