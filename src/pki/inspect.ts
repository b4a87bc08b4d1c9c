import { X509Certificate, createHash, createPrivateKey } from 'node:crypto';
import { formatTime } from '../support/duration.ts';
import { memoize } from '../support/memoize.ts';

const parseCertificate = memoize((block) => new X509Certificate(block));

/** The certificates in a PEM bundle, in order. Blocks that do not parse are left out. */
export function parseCertificates(pem: string): X509Certificate[] {
  return (pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? []).flatMap((block) => {
    try {
      return [parseCertificate(block)];
    } catch {
      return [];
    }
  });
}

/** The value for --discovery-token-ca-cert-hash: a hash of the certificate's public key. */
function pinOf(certificate: X509Certificate): string {
  const publicKey = certificate.publicKey.export({ type: 'spki', format: 'der' });
  return `sha256:${createHash('sha256').update(publicKey).digest('hex')}`;
}

export const pinsOf = (pem: string): string[] => parseCertificates(pem).map(pinOf);

/** The certificates of a bundle that a pin vouches for: those with a pinned key, and the CAs that such a key has signed. */
export function pinnedPartOf(pem: string, pins: string[]): string {
  const all = parseCertificates(pem);
  const trusted = new Set(all.filter((certificate) => pins.includes(pinOf(certificate))));
  // A Set's loop also visits what is added meanwhile.
  for (const { publicKey } of trusted)
    for (const other of all) if (!trusted.has(other) && other.ca && other.verify(publicKey)) trusted.add(other);
  // Written anew, since OpenSSL also trusts kinds of PEM block that parseCertificates does not see.
  return all.filter((certificate) => trusted.has(certificate)).join('');
}

// Not from toLegacyObject(): in Node.js 20, calling that before node:tls is loaded breaks TLS for the whole process.
export const subjectValues = ({ subject = '' }: X509Certificate, name: 'CN' | 'O'): string[] =>
  subject
    .split(/\n| \+ /)
    .flatMap((part) => (part.startsWith(`${name}=`) ? part.slice(name.length + 1).replaceAll(/\\(.)/g, '$1') : []));

export const commonNameOf = (certificate: X509Certificate): string | undefined => subjectValues(certificate, 'CN')[0];

export const expiryOf = (certificate: X509Certificate): Date => new Date(certificate.validTo);

/** For reports. An expired certificate has fewer than zero days left. */
export function lifetimeOf(certificate: X509Certificate): { expiresAt: string; daysLeft: number } {
  const expiry = expiryOf(certificate).getTime();
  return { expiresAt: formatTime(expiry), daysLeft: Math.floor((expiry - Date.now()) / 86_400_000) };
}

export function matchesKey(certificate: X509Certificate, keyPem: string): boolean {
  try {
    return certificate.checkPrivateKey(createPrivateKey(keyPem));
  } catch {
    return false;
  }
}
