import { generateKey } from '../../src/pki/keys.ts';
import { createCertificate } from '../../src/pki/x509.ts';
import { toYaml } from '../../src/support/yaml.ts';

/** A config file with this field `registries`. */
export const registriesYaml = (registries, more) =>
  toYaml({ apiVersion: 'nodeboot/v1', kind: 'NodebootConfiguration', ...more, registries });

/** A CA, and the certificate and key of a server at this address. */
export async function serverCertificate(address) {
  const [caKey, key] = await Promise.all([generateKey('ECDSA-P256'), generateKey('ECDSA-P256')]);
  const validity = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 86_400_000) };
  const ca = await createCertificate({ commonName: 'registry-ca', isCa: true, usages: [], ...validity }, caKey);
  const template = { commonName: 'registry', altNames: [address], usages: ['server'], ...validity };
  return { ca, key, cert: await createCertificate(template, key, { certificate: ca, key: caKey }) };
}
