import type { Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { type Api, find, list } from '../kube/api.ts';
import { type Endpoints, type Metadata, API_ENDPOINTS_PATH, serversOf, withLabels } from '../kube/objects.ts';
import { DEFAULT_API_PORT, withPort } from '../manifests/cluster.ts';
import { adminClient } from '../state/admin.ts';
import { NodebootError, RetryableError } from '../support/errors.ts';
import { type Waiting, retry, withDeadline } from '../support/waiting.ts';

/** A resource in the cluster that an administrator's credentials reach. */
export interface AdminResource extends Resource {
  /** In place of this control plane's own. */
  kubeconfig?: string;
}

type Question<C, T> = (client: C, signal: AbortSignal) => Promise<T>;
type Asked<T> = Promise<{ answer: T } | undefined>;

/** Asks the cluster once. Undefined when it does not say, as one that a dry run has not started does not. */
export async function askCluster<C, T>(run: Run, client: Promise<C>, question: Question<C, T>, ms = 3000): Asked<T> {
  try {
    return { answer: await withDeadline(run.signal, ms, async (signal) => question(await client, signal)) };
  } catch (error) {
    if (!(error instanceof NodebootError) || error.code === 'INTERRUPTED') throw error;
    return void run.reporter.debug(error.message);
  }
}

/** Asks all at once, and gives the first answer. */
export const askAny = <C, T>(run: Run, clients: C[], question: Question<C, T>): Asked<T> =>
  Promise.any(
    clients.map(
      async (client) => (await askCluster(run, Promise.resolve(client), question)) ?? Promise.reject(new Error()),
    ),
  ).catch(() => undefined);

/** Looks for an object once, as an administrator. */
export const askFor = <T>(run: Run, path: string, kubeconfig?: string): Asked<T | undefined> =>
  askCluster(run, adminClient(run, kubeconfig), (api, signal) => find<T>(api, path, signal));

/** The URLs of the API servers that are up. */
export const listApiServers = (api: Api, waiting: Waiting): Promise<string[]> =>
  retry(waiting, async () => {
    const servers = serversOf(await find<Endpoints>(api, API_ENDPOINTS_PATH, waiting.signal));
    if (servers.length > 0) return servers;
    throw new RetryableError(
      'API_NOT_READY',
      'The Service kubernetes has no endpoint',
      'Check that no API server has --endpoint-reconciler-type=none.',
    );
  });

/** Where the nodes reach a cluster that has this endpoint, or that has none and so one API server. */
export const serverOfCluster = async (api: Api, endpoint: string | undefined, waiting: Waiting): Promise<string> =>
  endpoint ? `https://${withPort(endpoint, DEFAULT_API_PORT)}` : (await listApiServers(api, waiting))[0]!;

type SystemPod = { metadata?: Metadata; spec?: { nodeName?: string } };

/** The pods of kube-system that have these labels. */
export const listSystemPods = (api: Api, labels: string, signal: AbortSignal): Promise<SystemPod[]> =>
  list(api, withLabels('/api/v1/namespaces/kube-system/pods', labels), signal);
