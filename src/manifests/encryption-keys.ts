// Encryption configs whose keys nodeboot makes and changes.
import { randomBytes } from 'node:crypto';
import { type Fields, isFields, lastByKey } from '../support/data.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';
import { listAt } from './read-pod.ts';

export type NamedKey = { name: string; secret: string };
type Provider = Record<string, { keys?: NamedKey[] }>;

const HEADER =
  "# Its keys are nodeboot's, and 'nodeboot rotate encryption-key' changes them. Joining control planes get this file.\n";

export const hasOwnKeys = (text: string | undefined): boolean => !!text?.startsWith(HEADER);

export const newEncryptionKey = (): NamedKey => ({
  name: `nodeboot-${randomBytes(4).toString('hex')}`,
  secret: randomBytes(32).toString('base64'),
});

/** It encrypts nothing. A running cluster begins with it, since all API servers must have a key before one uses it. */
export const PLAIN_CONFIG =
  HEADER +
  toYaml({
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'EncryptionConfiguration',
    resources: [{ resources: ['secrets'], providers: [{ identity: {} }] }],
  });

const typeOf = (provider: Provider): string => Object.keys(provider)[0] ?? '';
const hasKeys = (provider: Provider): boolean => ['aescbc', 'aesgcm', 'secretbox'].includes(typeOf(provider));
const keysOf = (provider: Provider | undefined): NamedKey[] => (provider && provider[typeOf(provider)]?.keys) ?? [];
const providersOf = (rule: Fields): Provider[] => listAt(rule, 'providers').filter(isFields) as Provider[];
const rulesIn = (text: string): Fields[] => listAt(parseYamlFields(text), 'resources').filter(isFields);

/** A rule with no key exempts its resources from a later wildcard. */
const isRotated = (rule: Fields): boolean =>
  providersOf(rule).some(hasKeys) || listAt(rule, 'resources').includes('secrets');

/** The resources whose key a rotation changes, as the config names them. */
export const rotatedResources = (text: string): string[] => [
  ...new Set(
    rulesIn(text)
      .filter(isRotated)
      .flatMap((rule) => listAt(rule, 'resources').map(String)),
  ),
];

export const usesKms = (text: string): boolean =>
  rulesIn(text).some((rule) => providersOf(rule).some(({ kms }) => kms));

function withProviders(text: string, change: (providers: Provider[]) => Provider[]): string {
  const resources = rulesIn(text).map((rule) =>
    isRotated(rule) ? { ...rule, providers: change(providersOf(rule)) } : rule,
  );
  return HEADER + toYaml({ ...parseYamlFields(text), resources });
}

/** With this key as one that only reads, as the one that writes, or as the only one. It is of the type that the rule has. */
export const withKey = (text: string, key: NamedKey, role: 'reads' | 'writes' | 'alone'): string =>
  withProviders(text, (providers) => {
    const held = providers.find((provider) => keysOf(provider).some(({ name }) => name === key.name));
    if (held && role === 'reads') return providers;
    const present = held ?? providers.find(hasKeys);
    const others = keysOf(present).filter(({ name }) => name !== key.name);
    const keys = { reads: [...others, key], writes: [key, ...others], alone: [key] }[role];
    const own = { [present ? typeOf(present) : 'secretbox']: { keys } };
    if (role === 'reads')
      return present ? providers.map((item) => (item === present ? own : item)) : [...providers, own];
    return [own, ...providers.filter((item) => item !== present && (role === 'writes' || !hasKeys(item)))];
  });

/** It also reads all that `other` does, and writes as before. */
export function withReadersOf(text: string, other: string): string {
  const oneForEachKey = (provider: Provider): Provider[] =>
    hasKeys(provider) ? keysOf(provider).map((key) => ({ [typeOf(provider)]: { keys: [key] } })) : [provider];
  const readers = rulesIn(other).flatMap(providersOf);
  return withProviders(text, (providers) => lastByKey([...providers, ...readers].flatMap(oneForEachKey), toYaml));
}
