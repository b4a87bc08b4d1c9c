import { type X509Certificate, createPublicKey } from 'node:crypto';
import { isAddress } from '../support/address.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { inBackground } from '../support/waiting.ts';
import { commonNameOf, expiryOf, matchesKey, parseCertificates } from './inspect.ts';
import { type KeyAlgorithm, generateKey } from './keys.ts';
import { type Access, KubeconfigError, loadKubeconfig, renderKubeconfig } from './kubeconfig.ts';
import type { CertificateTemplate, KeyPair } from './x509.ts';

export const AUTHORITIES = {
  ca: { file: 'ca', commonName: 'kubernetes' },
  'front-proxy-ca': { file: 'front-proxy-ca', commonName: 'front-proxy-ca' },
  'etcd-ca': { file: 'etcd/ca', commonName: 'etcd-ca' },
};
export type AuthorityName = keyof typeof AUTHORITIES;

export type Identity = Omit<CertificateTemplate, 'notBefore' | 'notAfter'>;

/** A certificate and its key: two files, or one kubeconfig when it has a `server`. */
export interface Credential {
  name: string;
  path: string;
  authority: AuthorityName;
  subject: Identity;
  server?: string;
}

export interface PkiPlan {
  folder: string;
  clusterName: string;
  algorithm: KeyAlgorithm;
  validityMs: number;
  caValidityMs: number;
  authorities: AuthorityName[];
  credentials: Credential[];
  /** Where new keys come from, if they are not to be made on demand. */
  newKey?: typeof generateKey;
}

export interface PkiFile {
  /** The authority or credential that it belongs to, or `sa`. */
  owner: string;
  path: string;
  content: string;
  mode: number;
}

export type ReadFile = (path: string) => Promise<string | undefined>;

/**
 * The files to write so that the authorities, credentials and `sa` key pair that `wanted` picks exist and fit the plan.
 * What exists and fits is kept. A CA without its key is external, and what it signed must be in place.
 * A key comes before its certificate, so that a run that is cut off between them leaves no CA that looks external.
 */
export async function completePki(
  plan: PkiPlan,
  read: ReadFile,
  wanted: (name: string) => boolean,
): Promise<PkiFile[]> {
  const authorities = new Map(
    plan.authorities.map((name) => [name, inBackground(completeAuthority(plan, name, read, wanted(name)))]),
  );
  const parts = await Promise.all([
    ...[...authorities.values()].map(async (authority) => (await authority).files),
    wanted('sa') ? completeSigningKey(plan, read) : [],
    ...plan.credentials
      .filter(({ name }) => wanted(name))
      .map((credential) => completeCredential(plan, credential, authorities.get(credential.authority)!, read)),
  ]);
  return parts.flat();
}

/** Every name that `wanted` may be asked about. */
export const namesOf = (plan: PkiPlan): string[] => [
  ...plan.authorities,
  'sa',
  ...plan.credentials.map(({ name }) => name),
];

/** A certificate that starts a little in the past, for the sake of hosts whose clocks lag. */
export async function issue(subject: Identity, key: string, validityMs: number, issuer?: KeyPair): Promise<string> {
  const { createCertificate } = await import('./x509.ts');
  const period = { notBefore: new Date(Date.now() - 5 * 60_000), notAfter: new Date(Date.now() + validityMs) };
  return createCertificate({ ...subject, ...period }, key, issuer);
}

/** Whether a certificate, followed by any intermediates, leads to a CA of the bundle. */
export function isSignedBy(chain: string, bundle: string): boolean {
  const [links, roots] = [parseCertificates(chain), parseCertificates(bundle)];
  for (const [index, link] of links.entries()) {
    const signs = (ca?: X509Certificate): boolean => !!ca && link.checkIssued(ca) && link.verify(ca.publicKey);
    if (roots.some(signs)) return true;
    if (!signs(links[index + 1])) break;
  }
  return false;
}

export const pairFiles = (owner: string, path: string, { certificate, key }: KeyPair): PkiFile[] => [
  { owner, path: `${path}.key`, content: key, mode: 0o600 },
  { owner, path: `${path}.crt`, content: certificate, mode: 0o644 },
];

/** The present content of a kubeconfig, or undefined when there is no such file. */
export async function readKubeconfig(path: string, read: ReadFile): Promise<Access | undefined> {
  const text = await read(path);
  try {
    // The kubelet makes an empty file for a mount whose source is missing.
    return text ? await loadKubeconfig(text, path, read) : undefined;
  } catch (error) {
    throw error instanceof KubeconfigError ? unusable(`${path} ${error.message}`) : error;
  }
}

interface Authority extends Partial<KeyPair> {
  path: string;
  files: PkiFile[];
}

async function completeAuthority(
  plan: PkiPlan,
  name: AuthorityName,
  read: ReadFile,
  make: boolean,
): Promise<Authority> {
  const { file, commonName } = AUTHORITIES[name];
  const path = `${plan.folder}/${file}`;
  const { certificate, key } = await readPair(path, read);
  if (certificate === undefined) {
    if (!make) return { path, files: [] };
    if (key !== undefined) publicKeyOf(key, `${path}.key`);
    const ownKey = key ?? (await newKey(plan));
    const subject = { commonName, altNames: [commonName], usages: [], isCa: true };
    const pair = { key: ownKey, certificate: await issue(subject, ownKey, plan.caValidityMs) };
    return { path, ...pair, files: pairFiles(name, path, pair) };
  }
  const [parsed] = parseCertificates(certificate);
  if (!parsed?.ca) throw unusable(`${path}.crt is not the certificate of a CA`);
  if (hasExpired(parsed)) throw unusable(`The CA ${path}.crt expired at ${formatTime(expiryOf(parsed))}`);
  if (key !== undefined && !matchesKey(parsed, key)) throw unusable(`${path}.key is not the key of ${path}.crt`);
  return { path, certificate, key, files: [] };
}

async function completeSigningKey(plan: PkiPlan, read: ReadFile): Promise<PkiFile[]> {
  const [keyPath, publicPath] = [`${plan.folder}/sa.key`, `${plan.folder}/sa.pub`];
  const [found, published] = await Promise.all([read(keyPath), read(publicPath)]);
  if (found === undefined && published !== undefined) throw unusable(`${publicPath} has no ${keyPath} beside it`);
  const key = found ?? (await newKey(plan));
  const publicKey = publicKeyOf(key, keyPath);
  return [
    ...(found === undefined ? [{ owner: 'sa', path: keyPath, content: key, mode: 0o600 }] : []),
    ...(published === undefined ? [{ owner: 'sa', path: publicPath, content: publicKey, mode: 0o600 }] : []),
  ];
}

async function completeCredential(
  plan: PkiPlan,
  credential: Credential,
  pendingAuthority: Promise<Authority>,
  read: ReadFile,
): Promise<PkiFile[]> {
  const { name, path, subject, server } = credential;
  const where = server ? path : `${path}.crt`;
  const found: Partial<Access> = server ? ((await readKubeconfig(path, read)) ?? {}) : await readPair(path, read);
  const [leaf] = parseCertificates(found.certificate ?? '');
  if (found.certificate !== undefined && !leaf) throw unusable(`${where} holds no certificate`);

  // The kubelet's key is of the kind that it will rotate to.
  const algorithm = isNode(subject) ? 'ECDSA-P256' : plan.algorithm;
  // Making keys is the slow part, so it does not wait for the CA.
  const keepsKey = leaf && found.key !== undefined && matchesKey(leaf, found.key);
  const [key, ca] = await Promise.all([keepsKey ? found.key! : newKey(plan, algorithm), pendingAuthority]);
  if (ca.certificate === undefined) {
    throw unusable(`${where} needs the CA ${ca.path}.crt, which does not exist`, 'Run the phase that makes it first.');
  }
  if (leaf && !isSignedBy(found.certificate ?? '', ca.certificate)) {
    throw unusable(`${where} is not signed by ${ca.path}.crt`);
  }

  const fault = !leaf ? 'is missing' : keepsKey ? faultOf(leaf, subject) : 'does not have its key';
  if (!fault) return [];
  if (ca.key === undefined) {
    throw unusable(
      `${where} ${fault}, and without ${ca.path}.key nodeboot cannot make it`,
      'With an external CA, put every certificate and kubeconfig in place first.',
    );
  }
  const issuer = { certificate: ca.certificate, key: ca.key };
  const pair = { key, certificate: await issue(subject, key, plan.validityMs, issuer) };
  if (!server) return pairFiles(name, path, pair);
  const user = subject.commonName;
  const names = { cluster: plan.clusterName, user, context: `${user}@${plan.clusterName}` };
  const content = renderKubeconfig({ server, ca: ca.certificate }, names, embedded(pair));
  return [{ owner: name, path, content, mode: 0o600 }];
}

const newKey = (plan: PkiPlan, algorithm = plan.algorithm): Promise<string> => (plan.newKey ?? generateKey)(algorithm);

export const embedded = ({ certificate, key }: KeyPair): Record<string, string> => ({
  'client-certificate-data': Buffer.from(certificate).toString('base64'),
  'client-key-data': Buffer.from(key).toString('base64'),
});

const isNode = ({ commonName }: Identity): boolean => commonName.startsWith('system:node:');

function faultOf(leaf: X509Certificate, subject: Identity): string | undefined {
  const { commonName, altNames } = subject;
  if (hasExpired(leaf)) return `expired at ${formatTime(expiryOf(leaf))}`;
  if (isNode(subject) && commonNameOf(leaf) !== commonName) return `is not for ${commonName}`;
  const listed = leaf.subjectAltName?.toLowerCase().split(', ') ?? [];
  const missing = altNames?.find((name) =>
    isAddress(name) ? !leaf.checkIP(name) : !listed.includes(`dns:${name.toLowerCase()}`) && !leaf.checkHost(name),
  );
  return missing && `lacks the name ${missing}`;
}

export async function readPair(path: string, read: ReadFile): Promise<Partial<KeyPair>> {
  const [certificate, key] = await Promise.all([read(`${path}.crt`), read(`${path}.key`)]);
  return { certificate, key };
}

function publicKeyOf(key: string, path: string): string {
  try {
    return createPublicKey(key).export({ type: 'spki', format: 'pem' }).toString();
  } catch {
    throw unusable(`${path} is not a private key in PEM without a passphrase`);
  }
}

export const hasExpired = (certificate: X509Certificate): boolean => expiryOf(certificate).getTime() < Date.now();

export const unusable = (
  message: string,
  hint = "Put the right file there, or move it away. To discard the whole cluster, run 'nodeboot reset'.",
): NodebootError => new NodebootError('PKI_UNUSABLE', message, hint);
