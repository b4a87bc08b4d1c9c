// The two ways in which hollow nodes get into a cluster.
import pLimit from 'p-limit';
import { type Api, badReply, find } from '../kube/api.ts';
import { requestCertificate } from '../kube/csr.apply.ts';
import { type TokenDiscovery, asBootstrapper, discoverByToken } from '../kube/discovery.observe.ts';
import { type Node, NODES_PATH, nodePath } from '../kube/objects.ts';
import { createNodeKey } from '../pki/keys.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { digString } from '../support/data.ts';
import { type Waiting, inBackground, retry } from '../support/waiting.ts';
import type { Clients } from './clients.ts';
import { refuseRealNode } from './node-object.ts';
import type { Limiter } from './node.ts';
import { type FleetSpec, nodeNameOf } from './options.ts';
import type { Scope } from './task.ts';
import { PODS_PATH, type StartWatches, ownWatches, sharedWatches } from './watches.ts';

export interface Connector {
  serverVersion: string;
  /** The client that a node uses for as long as it runs. */
  connect(name: string, waiting: Waiting): Promise<Api>;
  watch: StartWatches;
  /** Every renewal of a Lease passes here. */
  renewals: Limiter;
}

/** Each node goes through what `join` does, and ends with its own key, certificate and connection. */
export async function connectByToken(
  discovery: TokenDiscovery,
  clients: Clients,
  waiting: Waiting,
): Promise<Connector> {
  const { metrics } = clients;
  // Once beforehand, so that a wrong token or pin costs the cluster one attempt and not a hundred.
  const { api } = await discoverByToken(discovery, clients.bootstrap, waiting);
  const serverVersion = await retry(waiting, () =>
    asBootstrapper(versionOf(api.withToken(discovery.token), waiting.signal)),
  ).finally(() => api.close());

  async function connect(name: string, waiting: Waiting): Promise<Api> {
    const pendingKey = inBackground(metrics.time('key', () => createNodeKey(name)));
    const { cluster, api } = await metrics.time('discovery', () =>
      discoverByToken(discovery, clients.bootstrap, waiting),
    );
    try {
      const bootstrapper = api.withToken(discovery.token);
      const nodeKey = await pendingKey;
      const certificate = await metrics.time('certificate', async () => {
        // First, since a certificate for a real node's name would be that node's credentials.
        const existing = (): Promise<Node | undefined> => find(bootstrapper, nodePath(name), waiting.signal);
        refuseRealNode(await retry(waiting, () => asBootstrapper(existing())));
        return requestCertificate(bootstrapper, nodeKey, waiting);
      });
      return clients.longLived({ ...cluster, certificate, key: nodeKey.key });
    } finally {
      api.close();
    }
  }

  return { serverVersion, connect, watch: ownWatches, renewals: (renew) => renew() };
}

// An API server takes about 100 requests at a time on one connection.
const NODES_PER_CONNECTION = 250;
// One identity has one share of the server's queues. Overfilling it would lock out its owner's kubectl too.
const RENEWALS_AT_ONCE = 64;
const FALLING_BEHIND =
  'Lease renewals are falling behind: the API server does not take them as fast as these nodes would send them';

/** The nodes share the kubeconfig's identity, a few connections and two watches. */
export async function connectByKubeconfig(
  access: Access,
  { prefix, indexes, node }: FleetSpec,
  clients: Clients,
  scope: Scope,
  waiting: Waiting,
): Promise<Connector> {
  const watcher = clients.longLived(access);
  const { signal } = waiting;
  const serverVersion = await retry(waiting, async () => {
    // A watch would go on trying for ever with credentials that may not list.
    for (const path of [NODES_PATH, PODS_PATH]) await watcher.call('GET', `${path}?limit=1`, { signal });
    return versionOf(watcher, signal);
  });
  const names = indexes.map((index) => nodeNameOf(prefix, index));
  const pool: Api[] = [];
  const size = Math.ceil(names.length / NODES_PER_CONNECTION);
  let connected = 0;
  const limit = pLimit(RENEWALS_AT_ONCE);
  return {
    serverVersion,
    connect: () => Promise.resolve((pool[connected++ % size] ??= clients.longLived(access))),
    watch: sharedWatches(watcher, names, scope),
    renewals(renew) {
      const overdueAt = performance.now() + node.periods.leaseRenewalMs;
      return limit(() => {
        if (performance.now() > overdueAt && !scope.signal.aborted) waiting.reporter.warn(FALLING_BEHIND, 'OVERLOADED');
        return renew();
      });
    },
  };
}

async function versionOf(api: Api, signal: AbortSignal): Promise<string> {
  const version = digString(await api.call('GET', '/version', { signal }), 'gitVersion');
  if (!version) throw badReply(api.server, 'did not tell its version');
  return version;
}
