// What an API server needs in order to read the objects that another has stored.
import type { Reader } from '../pki/kubeconfig.ts';
import { type Fields, dig, digString, isFields } from '../support/data.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { hostPathOf, mountsOfPod } from './mounts.ts';
import { flagOfPod, listAt, mainContainer } from './read-pod.ts';

export const ENCRYPTION_FLAG = 'encryption-provider-config';

/** An API server's encryption config. */
export interface Encryption {
  /** As the flag has it. */
  file: string;
  /** Undefined if no folder or file of the host is mounted there. */
  hostPath?: string;
  text?: string;
}

export async function readEncryption(pod: Fields | undefined, files: Reader): Promise<Encryption | undefined> {
  const file = flagOfPod(pod, ENCRYPTION_FLAG);
  if (!pod || !file) return undefined;
  const hostPath = hostPathOf(mountsOfPod(pod), file);
  return { file, hostPath, text: hostPath && (await files.read(hostPath)) };
}

/** Why an API server with `after` could not read all that one with `before` can. It names no secret. */
export function findLoss(before: Encryption | undefined, after: Encryption | undefined): string | undefined {
  // A file that cannot be read is known by its place.
  const [from, to] = [before, after].map((item) => item?.text ?? item?.hostPath ?? item?.file);
  if (from === to) return undefined;
  const had = rulesOf(before);
  const has = rulesOf(after);
  if (before && !after)
    return had?.every(({ keys }) => keys.every(({ id }) => id === IDENTITY.id)) ? undefined : `--${ENCRYPTION_FLAG}`;
  if (before && !after?.hostPath) return `the volume that holds ${before.file}`;
  // An API server does not start on a config that it cannot read, and then the run is undone.
  if (!before && !has) return undefined;
  if (!had || !has) return `the keys in ${before?.hostPath ?? before?.file}`;
  for (const resource of new Set([...had, ...has].flatMap(({ resources }) => resources))) {
    const kept = keysFor(has, resource).map(({ id }) => id);
    const lost = keysFor(had, resource).find(({ id }) => !kept.includes(id));
    if (lost) return `${lost.name} for ${resource}`;
  }
  return undefined;
}

/** The keys of a config by provider and name, such as "the secretbox key first". Undefined if it cannot be read. */
export const keyNamesOf = (encryption: Encryption | undefined): string[] | undefined =>
  rulesOf(encryption)?.flatMap(({ keys }) => keys.map(({ name }) => name));

export const keyName = (provider: string, name: string | undefined): string => `the ${provider} key ${name}`;

/** The keys with which an API server reads Secrets. It writes with the first. Undefined if its config cannot be read. */
export function keysForSecrets(encryption: Encryption | undefined): Key[] | undefined {
  const rules = rulesOf(encryption);
  return rules && keysFor(rules, 'secrets');
}

export interface Key {
  id: string;
  /** For a message. */
  name: string;
  provider: string;
  /** In base64. A plugin's key has none. */
  secret?: string;
}

type Rule = { resources: string[]; keys: Key[] };

export const IDENTITY: Key = { id: 'identity', name: 'the provider identity', provider: 'identity' };

/** Undefined for a file that is absent or is no EncryptionConfiguration. */
function rulesOf(encryption: Encryption | undefined): Rule[] | undefined {
  if (!encryption) return [];
  const rules = listAt(parseYamlFields(encryption.text ?? ''), 'resources');
  if (rules.length === 0) return undefined;
  return rules.map((rule) => ({
    resources: listAt(rule, 'resources').map(String),
    keys: listAt(rule, 'providers').filter(isFields).flatMap(keysOf),
  }));
}

const keysOf = (provider: Fields): Key[] =>
  Object.entries(provider).flatMap(([type, settings]) => {
    if (type === 'identity') return IDENTITY;
    // A plugin's name and version stand in what it has encrypted, and its endpoint does not.
    const keys = type === 'kms' ? [settings] : listAt(settings, 'keys');
    return keys.map((key) => ({
      id: JSON.stringify([type, dig(key, 'name'), dig(key, 'secret') ?? dig(key, 'apiVersion') ?? 'v1']),
      name: keyName(type, digString(key, 'name')),
      provider: type,
      secret: digString(key, 'secret'),
    }));
  });

/** A rule that names a resource outranks a wildcard, and a resource without a rule is stored in plain. */
function keysFor(rules: Rule[], resource: string): Key[] {
  for (const name of [resource, `*.${resource.split('.').slice(1).join('.')}`, '*.*']) {
    const keys = rules.flatMap((rule) => (rule.resources.includes(name) ? rule.keys : []));
    if (keys.length > 0) return keys;
  }
  return [IDENTITY];
}

/** The `earlier` pod with the encryption flags of the one that has `served`, and the volumes and plugins that it had. */
export function withEncryptionOf(earlier: Fields, served: Fields): Fields {
  const isFlag = (word: unknown): boolean => String(word).startsWith(`--${ENCRYPTION_FLAG}`);
  const main = mainContainer(earlier) as Fields;
  const other = mainContainer(served) as Fields;
  const flags = [ENCRYPTION_FLAG, `${ENCRYPTION_FLAG}-automatic-reload`].flatMap((name) =>
    flagOfPod(served, name) ? `--${name}=${flagOfPod(served, name)}` : [],
  );
  const united = (from: unknown, to: unknown, field: string, key = 'name'): Fields => {
    const added = listAt(to, field).filter((item) => item !== other);
    const rest = listAt(from, field).filter((item) => !added.some((next) => dig(next, key) === dig(item, key)));
    return rest.length + added.length > 0 ? { [field]: [...rest, ...added] } : {};
  };
  const container = {
    ...main,
    command: [...listAt(main, 'command').filter((word) => !isFlag(word)), ...flags],
    ...(!!main.args && { args: listAt(main, 'args').filter((word) => !isFlag(word)) }),
    ...united(main, other, 'volumeMounts', 'mountPath'),
  };
  const containers = listAt(earlier.spec, 'containers').map((item) => (item === main ? container : item));
  const spec = { ...(earlier.spec as Fields), containers };
  const lists = ['containers', 'initContainers', 'volumes'].map((field) => united(spec, served.spec, field));
  return { ...earlier, spec: Object.assign(spec, ...lists) as Fields };
}
