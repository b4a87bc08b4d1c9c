import { type Reply, retryAfterMsOf } from '../net/transport.ts';
import { parseCertificates, pinsOf } from '../pki/inspect.ts';
import { type Access, loadKubeconfig, type Reader } from '../pki/kubeconfig.ts';
import { BALANCER_SERVER } from '../support/balancer-address.ts';
import { NodebootError, RetryableError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import { allowStatus, type Connect } from './api.ts';
import {
  CLUSTER_INFO_PATH,
  type Discovered,
  checkClock,
  explainUnpinned,
  pinnedCas,
  readClusterInfo,
} from './discovery.observe.ts';
import type { ConfigMap } from './objects.ts';

/** Downloads a file over https, trusting the system's authorities. */
export type Download = (url: string, signal: AbortSignal) => Promise<string>;

/** The cluster and credentials in a discovery file, which is a kubeconfig. */
export async function parseDiscoveryFile(name: string, text?: string, files?: Reader): Promise<Discovered['cluster']> {
  const hint = "It must be a kubeconfig with the cluster's server and certificate-authority-data.";
  const refuse = (problem: string): Error =>
    new NodebootError('CONFIG_INVALID', `The discovery file ${withoutQuery(name)} ${problem}`, hint);
  if (text === undefined) throw refuse('does not exist');
  const { ca = '', insecure, ...access } = await loadKubeconfig(text, name, files, refuse);
  if (insecure || parseCertificates(ca).length === 0) throw refuse('gives no CA to verify the server by');
  if (access.server === BALANCER_SERVER)
    throw refuse("names the nodes' local balancer, and not the address of a control plane");
  return { ...access, ca };
}

// The query of a pre-signed URL is a credential.
export const withoutQuery = (name: string): string => (name.startsWith('https://') ? name.replace(/\?.*/s, '') : name);

/** Confirms the file's cluster over verified TLS. The client has the file's certificate or plugin, if any, and not its token. */
export async function discoverByFile(
  file: Discovered['cluster'],
  pins: string[],
  connect: Connect,
  waiting: Waiting,
): Promise<Discovered> {
  const ca = pins.length > 0 ? pinnedCas(file.server, file.ca, pins) : file.ca;
  const { token, ...anonymous } = file;
  const api = connect({ ...anonymous, ca });
  try {
    const published = await retry(waiting, async () => {
      checkClock(ca);
      // A cluster that is joined by file often has anonymous access turned off.
      const asking = api.call<ConfigMap>('GET', CLUSTER_INFO_PATH, { signal: waiting.signal });
      const info = await asking.catch(allowStatus(401, 403, 404));
      return info?.data?.kubeconfig ? readClusterInfo(file.server, info.data.kubeconfig) : undefined;
    });
    const { server = file.server } = published ?? {};
    const differs = `The cluster calls itself ${excerpt(server)}; the node will use the discovery file's ${file.server}.`;
    if (server !== file.server) waiting.reporter.warn(differs, 'NETWORK');
    if (!published && pinsOf(ca).length < pinsOf(file.ca).length)
      waiting.reporter.warn(
        'The node will not trust the CAs of the discovery file that match no hash.',
        'INPUT_UNUSED',
      );
    // During a CA rotation the cluster publishes both CAs, and the node must trust both.
    return { cluster: { ...file, ca: published?.ca ?? ca }, api };
  } catch (error) {
    api.close();
    throw explainUnpinned(error, file.server, file.ca, ca);
  }
}

export const hasCredentials = ({ token, certificate, key, plugin }: Access): boolean =>
  Boolean(token || plugin || (certificate && key));

export function downloadFailed(url: string, { status, retryAfter }: Reply): RetryableError {
  const message = `${withoutQuery(url)} answered ${status}`;
  const hint = 'Check the URL of the discovery file.';
  return new RetryableError('API_NOT_READY', message, hint, { retryAfterMs: retryAfterMsOf(retryAfter) });
}
