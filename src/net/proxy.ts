import type { IncomingMessage } from 'node:http';
import { hostOf, inCidr, isAddress, isLoopback, sameAddress } from '../support/address.ts';
import { NodebootError, RetryableError, Unanswered, errnoOf } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { portOf, retryAfterMsOf } from './transport.ts';

export type Environment = Record<string, string | undefined>;

export interface Proxy {
  url: URL;
  /** The names of the variables that are in effect, in the letter case that counts. */
  variables: { proxy: string; exceptions: string };
}

/** The proxy for a server, by the rules of Go's HTTP client, so that nodeboot and the kubelet agree. */
export function proxyFor(server: string, env: Environment): Proxy | undefined {
  const variables = proxyVariables(env, server.startsWith('http:') ? 'HTTP_PROXY' : 'HTTPS_PROXY');
  const setting = env[variables.proxy]?.trim();
  if (!setting) return undefined;
  const host = hostOf(server);
  const port = String(portOf(server));
  const exceptions = (env[variables.exceptions] ?? '').split(',').map((rule) => rule.trim().toLowerCase());
  if (host === 'localhost' || isLoopback(host) || exceptions.some((rule) => rule && covers(rule, host, port))) {
    return undefined;
  }
  const url = setting.includes('://') ? setting : `http://${setting}`;
  if (!/^https?:/i.test(url) || !URL.canParse(url)) {
    const hint = 'Write it as http://HOST:PORT, with any special characters of a password percent-encoded.';
    throw new NodebootError('USAGE', `${variables.proxy} is not an http:// or https:// URL`, hint);
  }
  return { url: new URL(url), variables };
}

/** Go reads the lower-case variable only if the upper-case one is unset or empty. */
export const proxyVariables = (env: Environment, name = 'HTTPS_PROXY'): Proxy['variables'] => ({
  proxy: env[name] ? name : name.toLowerCase(),
  exceptions: env.NO_PROXY || (env[name] && !env.no_proxy) ? 'NO_PROXY' : 'no_proxy',
});

export const describeProxy = ({ url: { protocol, username, host } }: Proxy): string =>
  `${protocol}//${username && `${username}:<redacted>@`}${host}`;

export function proxyUnreachable(proxy: Proxy, server: string, error: Error): RetryableError {
  const message = `The proxy ${describeProxy(proxy)} cannot be reached: ${errnoOf(error) ?? excerpt(error.message)}`;
  return new RetryableError('PROXY_REFUSED', message, hintFor(proxy, server), { cause: error });
}

export function proxyRefused(proxy: Proxy, server: string, reply: IncomingMessage): RetryableError {
  const status = `${reply.statusCode} ${reply.statusMessage}`;
  const message = `The proxy ${describeProxy(proxy)} refused to connect to ${server}: ${excerpt(status)}`;
  return new RetryableError('PROXY_REFUSED', message, hintFor(proxy, server), {
    retryAfterMs: retryAfterMsOf(reply.headers['retry-after']),
  });
}

export function proxySilent(proxy: Proxy, server: string): Unanswered {
  const message = `The proxy ${describeProxy(proxy)} did not connect to ${server} in time`;
  return new Unanswered('PROXY_REFUSED', message, hintFor(proxy, server));
}

const hintFor = ({ variables }: Proxy, server: string): string =>
  `To go direct, add ${hostOf(server)} to ${variables.exceptions}. Otherwise check ${variables.proxy}, the proxy's rules, and that it reaches the server.`;

function covers(rule: string, host: string, port: string): boolean {
  if (rule === '*' || inCidr(host, rule) || sameAddress(host, rule)) return true;
  const [, name = '', rulePort = port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(rule) ?? [];
  if (rulePort !== port) return false;
  if (isAddress(host)) return sameAddress(host, name);
  const domain = name.replace(/^\*/, '');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}
