// GET for large files, from any host that a redirect leads to.
import { setMaxListeners } from 'node:events';
import { createSecureContext, rootCertificates } from 'node:tls';
import { hostOf } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { memoize } from '../support/memoize.ts';
import { type Client, createClient } from './client.ts';
import { serverNameOf } from './connection.ts';
import { type Environment, proxyFor } from './proxy.ts';
import { type TrustedCas, basicAuthOf } from './transport.ts';

export interface HttpReply {
  status: number;
  /** Of the server that has answered, which after a redirect may be another. */
  origin: string;
  header(name: string): string | undefined;
  body: AsyncIterable<Buffer>;
}

/**
 * The login in the URL and the `authorization` header go to that origin alone. The connection lasts until the signal
 * aborts, which the caller must see to. `extraCa` is trusted besides the host's authorities. With a `form` the request
 * is a POST, which follows no redirect.
 */
export type HttpGet = (
  url: string,
  headers: Record<string, string>,
  signal: AbortSignal,
  extraCa?: string,
  form?: URLSearchParams,
) => Promise<HttpReply>;

const MAX_REDIRECTS = 10;
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
const SILENCE_MS = 20_000;

export async function createHttpGet(env: Environment, trustedCas: TrustedCas): Promise<HttpGet> {
  const ca = await trustedCas();
  // Parsing the authorities is slow, so it is done once, and not at all for plain HTTP.
  const contextWith = memoize((extra) =>
    createSecureContext({ ca: extra ? [...(ca ? [ca] : rootCertificates), extra] : ca }),
  );

  /** Each request of a chain of redirects has its own route, since the proxy's exceptions go by host. */
  function clientOf(server: string, signal: AbortSignal, extraCa = ''): Client {
    const secureContext = server.startsWith('https:') ? contextWith(extraCa) : undefined;
    const tls = { secureContext, servername: serverNameOf(hostOf(server)) };
    const client = createClient({ server, proxy: proxyFor(server, env), trustedCas }, tls, SILENCE_MS);
    signal.addEventListener('abort', () => client.close(), { once: true });
    return client;
  }

  return async (address, given, signal, extraCa, form) => {
    // Each request of the chain listens until the end.
    setMaxListeners(0, signal);
    const first = new URL(address);
    const { authorization = basicAuthOf(first), ...open } = given;
    for (let url = first, redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const { origin } = url;
      const login = origin === first.origin && authorization && { authorization };
      const request = {
        method: form ? 'POST' : 'GET',
        path: url.pathname + url.search,
        headers: { 'user-agent': 'nodeboot', ...open, ...login, ...(form && FORM) },
        body: form?.toString(),
        signal,
      };
      const reply = await clientOf(origin, signal, extraCa)
        .send(request)
        .catch((error: Error) => {
          throw Object.assign(error, { origin });
        });
      if (form || reply.status < 300 || reply.status >= 400 || !reply.location) return { ...reply, origin };
      url = redirectTarget(first, url, reply.location);
    }
    throw badRedirect(first, `more than ${MAX_REDIRECTS} times`);
  };
}

function redirectTarget(first: URL, from: URL, location: string): URL {
  const to = URL.canParse(location, from.href) ? new URL(location, from) : undefined;
  if (!to || !/^https?:$/.test(to.protocol)) throw badRedirect(first, 'to something that is no HTTP URL');
  if (from.protocol === 'https:' && to.protocol === 'http:')
    throw badRedirect(first, `to ${to.origin}, which has no TLS`);
  return to;
}

const badRedirect = ({ origin, pathname }: URL, how: string): NodebootError =>
  new NodebootError('DOWNLOAD_REFUSED', `${origin}${pathname} redirects ${how}`, 'Check that server, or use another.');
