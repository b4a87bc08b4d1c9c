import { hostOf, inCidr, isAddress, isLoopback, sameAddress } from '../support/address.ts';
import { NodebootError, NotYet, errnoOf } from '../support/errors.ts';

export type Environment = Record<string, string | undefined>;

/** The proxy for a server, by the rules of Go's HTTP client, so that nodeboot and the kubelet agree. */
export function proxyFor(server: string, env: Environment): URL | undefined {
  const setting = (env.HTTPS_PROXY || env.https_proxy)?.trim();
  if (!setting) return undefined;
  const host = hostOf(server);
  const port = new URL(server).port || '443';
  const exceptions = `${env.NO_PROXY ?? ''},${env.no_proxy ?? ''}`.toLowerCase().split(/[\s,]+/);
  if (host === 'localhost' || isLoopback(host) || exceptions.some((rule) => rule && covers(rule, host, port))) {
    return undefined;
  }
  const url = setting.includes('://') ? setting : `http://${setting}`;
  if (!/^https?:/i.test(url) || !URL.canParse(url)) {
    const hint = 'Write it as http://HOST:PORT, with any special characters of a password percent-encoded.';
    throw new NodebootError('USAGE', 'https_proxy is not an http:// or https:// URL', hint);
  }
  return new URL(url);
}

export const describeProxy = ({ protocol, username, host }: URL): string =>
  `${protocol}//${username && `${username}:<redacted>@`}${host}`;

export const proxyUnreachable = (proxy: URL, server: string, error: Error): NotYet =>
  proxyFailed(proxy, server, `cannot be reached: ${errnoOf(error) ?? error.message}`);

export const proxyRefused = (proxy: URL, server: string, status: string): NotYet =>
  proxyFailed(proxy, server, `refused to connect to ${server}: ${status}`);

function proxyFailed(proxy: URL, server: string, what: string): NotYet {
  const hint = `To go direct, add ${hostOf(server)} to no_proxy. Otherwise check https_proxy and the proxy's rules.`;
  return new NotYet('PROXY_REFUSED', `The proxy ${describeProxy(proxy)} ${what}`, hint);
}

function covers(rule: string, host: string, port: string): boolean {
  if (rule === '*' || inCidr(host, rule) || sameAddress(host, rule)) return true;
  const [, name = '', rulePort = port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(rule) ?? [];
  if (rulePort !== port) return false;
  if (isAddress(host)) return sameAddress(host, name);
  const domain = name.replace(/^\*/, '');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}
