import type { X509Certificate } from 'node:crypto';
import { dig, isFields } from '../support/data.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';
import { type Identity, embedded } from './cluster-pki.ts';
import { commonNameOf, subjectValues } from './inspect.ts';
import type { KeyAlgorithm } from './keys.ts';
import type { KeyPair } from './x509.ts';

const USAGES = { server: '1.3.6.1.5.5.7.3.1', client: '1.3.6.1.5.5.7.3.2' };

/** What a renewed certificate repeats of the old one. */
export const identityOf = (certificate: X509Certificate): Identity => ({
  commonName: commonNameOf(certificate) ?? '',
  organizations: subjectValues(certificate, 'O'),
  altNames: [...(certificate.subjectAltName ?? '').matchAll(/(?:^|, )(?:DNS|IP Address):([^,]+)/g)].map(
    ([, name]) => name!,
  ),
  usages: (['server', 'client'] as const).filter((usage) => certificate.keyUsage?.includes(USAGES[usage])),
});

/** The kind of key to make for a certificate's successor. */
export function algorithmOf({ publicKey }: X509Certificate): KeyAlgorithm {
  const { modulusLength: bits, namedCurve } = publicKey.asymmetricKeyDetails ?? {};
  if (bits === undefined) return namedCurve === 'prime256v1' ? 'ECDSA-P256' : 'ECDSA-P384';
  if (bits <= 2048) return 'RSA-2048';
  return bits <= 3072 ? 'RSA-3072' : 'RSA-4096';
}

/** A kubeconfig in which the user of `old` has new credentials and all else is as it was; undefined if none embeds it. */
export function replaceEmbedded(text: string, old: string, pair: KeyPair): string | undefined {
  const config = parseYamlFields(text);
  const users: unknown[] = Array.isArray(config?.users) ? config.users : [];
  const user = users
    .map((entry) => dig(entry, 'user'))
    .filter(isFields)
    .find((fields) => Buffer.from(String(fields['client-certificate-data']), 'base64').toString() === old);
  if (!user) return undefined;
  delete user['client-key'];
  Object.assign(user, embedded(pair));
  return toYaml(config);
}
