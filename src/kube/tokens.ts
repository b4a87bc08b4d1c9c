import { randomInt } from 'node:crypto';
import { digString, toBase64 } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { type ApiObject, systemObject } from '../support/object.ts';
import { type Api, list } from './api.ts';

export interface BootstrapToken {
  token: string;
  description?: string;
  /** In RFC 3339. A token without one lasts for ever. */
  expires?: string;
  usages: string[];
  groups: string[];
}

/** What is asked of a new token. A `ttlMs` of 0 means for ever. */
export interface TokenRequest extends Partial<BootstrapToken> {
  ttlMs?: number;
}

const SECRET_TYPE = 'bootstrap.kubernetes.io/token';
const SECRETS = '/api/v1/namespaces/kube-system/secrets';
const USAGE_PREFIX = 'usage-bootstrap-';
const ALPHABET = 'abcdefghijklmnopqrstuvwxyz0123456789';

export function generateToken(): string {
  const random = (length: number): string =>
    Array.from({ length }, () => ALPHABET[randomInt(ALPHABET.length)]).join('');
  return `${random(6)}.${random(16)}`;
}

export const tokenId = (token: string): string => token.slice(0, 6);

export const tokenPath = (id: string): string => `${SECRETS}/bootstrap-token-${id}`;

export const newToken = ({ ttlMs = 24 * 3_600_000, ...request }: TokenRequest): BootstrapToken => ({
  token: request.token ?? generateToken(),
  description: request.description,
  expires: request.expires ?? (ttlMs > 0 ? formatTime(Date.now() + ttlMs) : undefined),
  usages: request.usages ?? ['signing', 'authentication'],
  groups: request.groups ?? ['system:bootstrappers:kubeadm:default-node-token'],
});

export const isLive = ({ expires }: BootstrapToken): boolean => !expires || Date.parse(expires) > Date.now();

export function tokenSecret({ token, description, expires, usages, groups }: BootstrapToken): ApiObject {
  const fields = [
    ['token-id', tokenId(token)],
    ['token-secret', token.slice(7)],
    ['description', description],
    ['expiration', expires],
    ['auth-extra-groups', groups.join(',')],
    ...usages.map((usage) => [USAGE_PREFIX + usage, 'true']),
  ];
  const data = fields.flatMap(([key = '', value]) => (value ? [[key, toBase64(value)] as const] : []));
  const body = { type: SECRET_TYPE, data: Object.fromEntries(data) };
  return systemObject('v1', 'Secret', `bootstrap-token-${tokenId(token)}`, body);
}

export async function listTokens(api: Api, signal: AbortSignal): Promise<BootstrapToken[]> {
  const path = `${SECRETS}?fieldSelector=${encodeURIComponent(`type=${SECRET_TYPE}`)}`;
  return (await list<object>(api, path, signal)).flatMap((secret) => tokenOf(secret) ?? []);
}

/** A Secret that lacks an ID or a secret is no token. */
export function tokenOf({ data = {} }: { data?: object }): BootstrapToken | undefined {
  const field = (key: string): string | undefined =>
    Buffer.from(digString(data, key) ?? '', 'base64').toString() || undefined;
  if (!field('token-id') || !field('token-secret')) return undefined;
  return {
    token: `${field('token-id')}.${field('token-secret')}`,
    description: field('description'),
    expires: field('expiration'),
    usages: Object.keys(data)
      .filter((key) => key.startsWith(USAGE_PREFIX) && field(key) === 'true')
      .map((key) => key.slice(USAGE_PREFIX.length))
      .sort(),
    groups: field('auth-extra-groups')?.split(',') ?? [],
  };
}
