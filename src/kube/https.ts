import { type Environment, proxyFor } from '../net/proxy.ts';
import { type Transport, type TrustedCas, basicAuthOf, failureOf, lazyTransport } from '../net/transport.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { Unanswered } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { timedOut, withDeadline } from '../support/waiting.ts';
import { type Connect, badReply, createApi, readBody } from './api.ts';
import { type Download, downloadFailed } from './file-discovery.observe.ts';

/** API clients over HTTP/1.1 with keep-alive, through the proxy that `env` names. */
export function connectOverHttps(env: Environment, trustedCas?: TrustedCas): Connect {
  return (access) => createApi(access.server, httpsTransport(access, env, trustedCas), access.token);
}

function httpsTransport(access: Access, env: Environment, trustedCas?: TrustedCas): Transport {
  const { server, direct } = access;
  const route = { server, proxy: direct ? undefined : proxyFor(server, env), trustedCas };
  return lazyTransport(async () => (await import('../net/client.ts')).clientWith(access, route));
}

const MAX_BYTES = 1024 * 1024;
const MAX_REDIRECTS = 5;
const TIMEOUT_MS = 10_000;

/** Fetches a discovery file. */
export function downloadOverHttps(env: Environment, trustedCas: TrustedCas): Download {
  const get = async (url: URL, signal: AbortSignal, redirects: number): Promise<string> => {
    const transport = httpsTransport({ server: url.origin, ca: await trustedCas() }, env, trustedCas);
    const authorization = basicAuthOf(url);
    const headers = { 'user-agent': 'nodeboot', ...(authorization && { authorization }) };
    try {
      const reply = await transport.send({ method: 'GET', path: url.pathname + url.search, headers, signal });
      if (reply.status === 200) return await readBody(url.origin, reply, MAX_BYTES);
      const next = reply.location && URL.canParse(reply.location, url.href) ? new URL(reply.location, url) : undefined;
      // nodeboot contacts no address that it was not given, so a redirect may change only the path.
      if (next?.origin === url.origin && redirects < MAX_REDIRECTS) return await get(next, signal, redirects + 1);
      throw next
        ? badReply(url.origin, `redirects to ${excerpt(next.origin)}; give the final URL`)
        : downloadFailed(url.href, reply);
    } catch (error) {
      if (timedOut(signal) && !(error instanceof Unanswered))
        throw badReply(url.origin, 'did not finish its reply in time');
      throw failureOf(url.origin, error, signal);
    } finally {
      transport.close();
    }
  };
  return (url, parent) => withDeadline(parent, TIMEOUT_MS, (signal) => get(new URL(url), signal, 0));
}
