import { NodebootError, NotYet } from '../support/errors.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import type { ReadFile } from '../pki/cluster-pki.ts';
import { parseCertificates } from '../pki/inspect.ts';
import { type Access, KubeconfigError, loadKubeconfig } from '../pki/kubeconfig.ts';
import { type Connect, hasStatus } from './api.ts';
import { CLUSTER_INFO_PATH, type Discovered, checkClock, readClusterInfo, verifyPins } from './discovery.ts';
import type { ConfigMap } from './objects.ts';

/** Downloads a file over https, trusting the system's authorities. */
export type Download = (url: string, signal: AbortSignal) => Promise<string>;

/** The cluster and credentials in a discovery file, which is a kubeconfig. */
export async function parseDiscoveryFile(
  name: string,
  text: string | undefined,
  read: ReadFile,
): Promise<Discovered['cluster']> {
  try {
    if (text === undefined) throw new KubeconfigError('does not exist');
    const { ca = '', insecure, ...access } = await loadKubeconfig(text, name, read);
    if (insecure || parseCertificates(ca).length === 0)
      throw new KubeconfigError('gives no CA to verify the server by');
    return { ...access, ca };
  } catch (error) {
    if (!(error instanceof KubeconfigError)) throw error;
    const hint = "It must be a kubeconfig with the cluster's server and certificate-authority-data.";
    throw new NodebootError('CONFIG_INVALID', `The discovery file ${withoutQuery(name)} ${error.message}`, hint);
  }
}

// The query of a pre-signed URL is a credential.
export const withoutQuery = (name: string): string => (name.startsWith('https://') ? name.replace(/\?.*/s, '') : name);

/** Confirms the file's cluster over verified TLS. The client has the file's certificate, if any, and no token. */
export async function discoverByFile(
  file: Discovered['cluster'],
  pins: string[],
  connect: Connect,
  waiting: Waiting,
): Promise<Discovered> {
  if (pins.length > 0) verifyPins(file.server, file.ca, pins);
  const { token, ...anonymous } = file;
  const api = connect(anonymous);
  try {
    const published = await retry(waiting, async () => {
      checkClock(file.ca);
      const info = await api
        .call<ConfigMap>('GET', CLUSTER_INFO_PATH, { signal: waiting.signal })
        .catch((error: unknown) => {
          // A cluster that is joined by file often has anonymous access turned off.
          if (!hasStatus(error, 401, 403, 404)) throw error;
        });
      return info?.data?.kubeconfig ? readClusterInfo(file.server, info.data.kubeconfig) : undefined;
    });
    if (published && published.server !== file.server) {
      waiting.reporter.warn(
        `The cluster calls itself ${published.server}; the node will use the discovery file's ${file.server}.`,
      );
    }
    // During a CA rotation the cluster publishes both CAs, and the node must trust both.
    return { cluster: { ...file, ca: published?.ca ?? file.ca }, api };
  } catch (error) {
    api.close();
    throw error;
  }
}

export const hasCredentials = ({ token, certificate, key }: Access): boolean => Boolean(token || (certificate && key));

export const downloadFailed = (url: string, status: number): NotYet =>
  new NotYet('API_NOT_READY', `${withoutQuery(url)} answered ${status}`, 'Check the URL of the discovery file.');
