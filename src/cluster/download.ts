import { toBase64 } from '../support/data.ts';
import { timedOut, withDeadline } from '../support/waiting.ts';
import { badReply, readBody } from './api.ts';
import { type Download, downloadFailed } from './file-discovery.ts';
import { httpsTransport } from './https.ts';
import type { Environment } from './proxy.ts';
import { explainNetworkError } from './transport.ts';

const MAX_BYTES = 1024 * 1024;
const MAX_REDIRECTS = 5;
const TIMEOUT_MS = 10_000;

/** `trustedCas` gives the host's own authorities, or undefined for those built into Node.js. */
export function downloadOverHttps(env: Environment, trustedCas: () => Promise<string | undefined>): Download {
  const get = async (url: URL, signal: AbortSignal, redirects: number): Promise<string> => {
    const transport = httpsTransport({ server: url.origin, ca: await trustedCas() }, env);
    const login = `${decodeURIComponent(url.username)}:${decodeURIComponent(url.password)}`;
    const headers = { 'user-agent': 'nodeboot', ...(url.username && { authorization: `Basic ${toBase64(login)}` }) };
    try {
      const reply = await transport.send({ method: 'GET', path: url.pathname + url.search, headers, signal });
      if (reply.status === 200) return await readBody(url.origin, reply, MAX_BYTES);
      const next = reply.location && URL.canParse(reply.location, url.href) ? new URL(reply.location, url) : undefined;
      // nodeboot contacts no address that it was not given, so a redirect may change only the path.
      if (next?.origin === url.origin && redirects < MAX_REDIRECTS) return await get(next, signal, redirects + 1);
      throw next
        ? badReply(url.origin, `redirects to ${next.origin}; give the final URL`)
        : downloadFailed(url.href, reply.status);
    } catch (error) {
      if (timedOut(signal)) throw badReply(url.origin, 'did not finish its reply in time');
      throw signal.aborted ? signal.reason : explainNetworkError(url.origin, error);
    } finally {
      transport.close();
    }
  };
  return (url, parent) => withDeadline(parent, TIMEOUT_MS, (signal) => get(new URL(url), signal, 0));
}
