// GET for large files, from any host that a redirect leads to.
import { type ClientRequest, type IncomingMessage, request as requestHttp } from 'node:http';
import { type RequestOptions, request as requestHttps } from 'node:https';
import { createSecureContext } from 'node:tls';
import followRedirects from 'follow-redirects';
import { hostOf, isAddress, joinHostPort } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { type Environment, type Proxy, proxyFor, proxyRefused, proxyUnreachable } from './proxy.ts';
import { type TrustedCas, basicAuthOf, connectionError } from './transport.ts';
import { TunnelAgent } from './tunnel.ts';

export interface HttpReply {
  status: number;
  /** Of the server that has answered, which after a redirect may be another. */
  origin: string;
  header(name: string): string | undefined;
  body: AsyncIterable<Buffer>;
}

/**
 * The login in the URL and the `authorization` header go to that origin alone. The connection lasts until the signal
 * aborts, which the caller must see to.
 */
export type HttpGet = (url: string, headers: Record<string, string>, signal: AbortSignal) => Promise<HttpReply>;

const MAX_REDIRECTS = 10;
const SILENCE_MS = 20_000;

type Respond = (reply: IncomingMessage) => void;

const originOf = ({ protocol, hostname, port }: RequestOptions): string =>
  new URL(`${protocol}//${joinHostPort((hostname ?? '').replace(/^\[|\]$/g, ''), port ?? '')}`).origin;

export async function createHttpGet(env: Environment, trustedCas: TrustedCas): Promise<HttpGet> {
  const ca = await trustedCas();
  let secureContext: ReturnType<typeof createSecureContext> | undefined;
  // Parsing the authorities is slow, so it is done once, and not at all for plain HTTP.
  const tls = (name: string): object => ({
    secureContext: (secureContext ??= createSecureContext({ ca })),
    servername: isAddress(name) ? '' : name,
  });

  /** One request of a chain of redirects. Each has its own way, since the proxy's exceptions go by host. */
  const send = (origin: string, proxy: Proxy | undefined, options: RequestOptions, respond: Respond): ClientRequest => {
    if (origin.startsWith('https:')) {
      const agent = proxy ? new TunnelAgent({ server: origin, proxy, trustedCas }) : false;
      const dialing = { dialSignal: options.signal };
      return requestHttps(origin, { ...options, ...tls(hostOf(origin)), ...dialing, agent }, respond);
    }
    if (!proxy) return requestHttp(origin, options, respond);
    const login = basicAuthOf(proxy.url);
    const headers = { ...options.headers, host: new URL(origin).host, ...(login && { 'proxy-authorization': login }) };
    const forwarded = { ...options, headers, path: origin + options.path } as RequestOptions;
    return proxy.url.protocol === 'https:'
      ? requestHttps(proxy.url.origin, { ...forwarded, ...tls(hostOf(proxy.url)) }, respond)
      : requestHttp(proxy.url.origin, forwarded, respond);
  };

  return (address, given, signal) =>
    new Promise((resolve, reject) => {
      const url = new URL(address);
      const { authorization = basicAuthOf(url), ...open } = given;
      let origin = url.origin;
      let proxy = undefined as Proxy | undefined;
      const request = (hop: RequestOptions, respond: Respond): ClientRequest => {
        const wasSecure = origin.startsWith('https:');
        origin = originOf(hop);
        if (wasSecure && !origin.startsWith('https:')) throw badRedirect(url, `to ${origin}, which has no TLS`);
        proxy = proxyFor(origin, env);
        const headers = {
          'user-agent': 'nodeboot',
          ...open,
          ...(origin === url.origin && authorization && { authorization }),
        };
        let reply: IncomingMessage | undefined;
        const options = { path: hop.path, headers, agent: false, timeout: SILENCE_MS, signal };
        const call = send(origin, proxy, options, (answer) => respond((reply = answer)));
        return call.on('timeout', () => (reply ?? call).destroy(connectionError('ETIMEDOUT')));
      };
      const isForwarded = (): boolean => proxy !== undefined && origin.startsWith('http:');
      const { http, https } = followRedirects.wrap({ http: { request }, https: { request } }) as typeof followRedirects;
      const target = url.origin + url.pathname + url.search;
      const call = (url.protocol === 'https:' ? https : http).get(target, { maxRedirects: MAX_REDIRECTS }, (reply) => {
        const { statusCode: status = 0, statusMessage, headers } = reply;
        reply.on('error', () => {});
        if (status === 407 && isForwarded()) reject(proxyRefused(proxy!, origin, `${status} ${statusMessage}`));
        resolve({ status, origin, header: (name) => headers[name]?.toString(), body: reply });
      });
      call.on('error', (error: NodeJS.ErrnoException) => {
        if (error.cause instanceof NodebootError) reject(error.cause);
        else if (error.code === 'ERR_FR_TOO_MANY_REDIRECTS')
          reject(badRedirect(url, `more than ${MAX_REDIRECTS} times`));
        else if (error.code?.startsWith('ERR_FR_')) reject(badRedirect(url, 'to something that is no HTTP URL'));
        else reject(isForwarded() ? proxyUnreachable(proxy!, origin, error) : Object.assign(error, { origin }));
      });
    });
}

const badRedirect = ({ origin, pathname }: URL, how: string): NodebootError =>
  new NodebootError('DOWNLOAD_REFUSED', `${origin}${pathname} redirects ${how}`, 'Check that server, or use another.');
