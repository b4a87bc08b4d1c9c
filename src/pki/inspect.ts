import { X509Certificate, createHash, createPrivateKey } from 'node:crypto';

/** The certificates in a PEM bundle, in order. Blocks that do not parse are left out. */
export function parseCertificates(pem: string): X509Certificate[] {
  return (pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? []).flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}

/** The value for --discovery-token-ca-cert-hash: a hash of the certificate's public key. */
export function pinOf(certificate: X509Certificate): string {
  const publicKey = certificate.publicKey.export({ type: 'spki', format: 'der' });
  return `sha256:${createHash('sha256').update(publicKey).digest('hex')}`;
}

export const pinsOf = (pem: string): string[] => parseCertificates(pem).map(pinOf);

export const commonNameOf = (certificate: X509Certificate): string | undefined =>
  /^CN=(.*)$/m.exec(certificate.subject)?.[1];

export const expiryOf = (certificate: X509Certificate): Date => new Date(certificate.validTo);

export function matchesKey(certificate: X509Certificate, keyPem: string): boolean {
  try {
    return certificate.checkPrivateKey(createPrivateKey(keyPem));
  } catch {
    return false;
  }
}
