// Secrets at rest: each is stored under the first key of the API server that wrote it, and only one with that key reads it.
import { createCipheriv, randomBytes } from 'node:crypto';
import { secretbox } from '@noble/ciphers/salsa.js';
import { parseYamlFields } from '../../src/support/yaml.ts';

const SECRET = /^\/api\/v1\/namespaces\/([^/]+)\/secrets\/([^/]+)$/;

/** The text of the config that an API server started with. */
export const configOfServer = (server) =>
  (server.config ??= server.read(server.flag('encryption-provider-config') ?? ''));

/** Its keys, with undefined in the first place if it writes in plain. They need the flag, a volume that holds the file, and the file. */
export async function keysOfServer(server) {
  const providers = parseYamlFields((await configOfServer(server)) ?? '')?.resources?.[0].providers ?? [];
  const keys = providers.flatMap((item) =>
    Object.entries(item).flatMap(([type, { keys = [] }]) => keys.map((key) => ({ ...key, type }))),
  );
  return providers[0]?.identity && keys.length > 0 ? [undefined, ...keys] : keys;
}

export const canRead = (keys, { encryptedWith: used }) =>
  !used || keys.some((key) => key?.name === used.name && key.secret === used.secret);

const secretsIn = (store) => [...store.objects].filter(([path]) => SECRET.test(path));

// As seen in 1.30 to 1.34: the cache stops at a Secret that it cannot read, and gives up after this time.
const CACHE_RETRIES_MS = 30_000;

/** Answers a request that meets a Secret which this API server cannot read. Marks one that is written with its key. */
export async function answerForSecrets(server, store, request) {
  const { pathname, searchParams: query } = new URL(request.path, 'https://api');
  if (!/^\/api\/v1(\/namespaces\/[^/]+)?\/secrets/.test(pathname)) return undefined;
  const keys = await keysOfServer(server);
  const failure = (text) => [500, { message: `Internal error occurred: ${text}no matching prefix found` }];
  if (store.get(pathname) && !canRead(keys, store.get(pathname))) return failure('');
  if (request.body) Object.assign(request.body, keys[0] && { encryptedWith: keys[0] });
  const [path, first] = secretsIn(store).find(([, secret]) => !canRead(keys, secret)) ?? [];
  if (!first || request.method !== 'GET' || !pathname.endsWith('/secrets')) return undefined;
  if (!query.has('resourceVersion'))
    return pathname === '/api/v1/secrets' || path.startsWith(pathname)
      ? failure(`unable to transform key "${keyOf(path)}": `)
      : undefined;
  const { writtenAt = 0, metadata } = first;
  if (writtenAt < server.createdAt || Date.now() - writtenAt > CACHE_RETRIES_MS)
    return [429, { message: 'storage is (re)initializing' }];
  return [200, { metadata: { resourceVersion: String(metadata.resourceVersion - 1) }, items: [] }];
}

const keyOf = (path) => path.replace(SECRET, '/registry/secrets/$1/$2');

/** etcd's Range, for Secrets. */
export function rangeOfSecrets(store, { key, range_end: end, limit = Infinity, keys_only: keysOnly }) {
  const isIn = (name) => (end ? name >= atob(key) && name < atob(end) : name === atob(key));
  const found = secretsIn(store)
    .map(([path, secret]) => [keyOf(path), secret])
    .filter(([name]) => isIn(name))
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const kvs = found.slice(0, limit).map(([name, { metadata, encryptedWith }]) => ({
    key: btoa(name),
    mod_revision: metadata.resourceVersion,
    value: keysOnly ? undefined : stored(Buffer.from(`k8s\0${name}`), encryptedWith).toString('base64'),
  }));
  return { kvs, more: found.length > limit };
}

function stored(plain, key) {
  if (!key) return plain;
  if (key.type === 'secretbox') {
    const nonce = randomBytes(24);
    return Buffer.concat([
      Buffer.from(`k8s:enc:secretbox:v1:${key.name}:`),
      nonce,
      secretbox(Buffer.from(key.secret, 'base64'), nonce).seal(plain),
    ]);
  }
  const iv = randomBytes(16);
  const cipher = createCipheriv('aes-256-cbc', Buffer.from(key.secret, 'base64'), iv);
  return Buffer.concat([Buffer.from(`k8s:enc:aescbc:v1:${key.name}:`), iv, cipher.update(plain), cipher.final()]);
}
