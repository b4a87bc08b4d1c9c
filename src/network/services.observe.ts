import { askCluster } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { ApiError } from '../kube/api.ts';
import { readNetworkSettings } from '../kube/settings.observe.ts';
import { apiServiceAddress, withDefaults } from '../manifests/cluster.ts';
import { nodeClient } from '../state/identity.ts';
import { joinHostPort } from '../support/address.ts';
import { allow } from '../support/errors.ts';
import { TimedOut, sleep, withDeadline } from '../support/waiting.ts';

const WAIT_MS = 30_000;
const ATTEMPT_MS = 2000;
const EVERY_MS = 100;

/**
 * Waits until kube-proxy has written its rules here, or for half a minute. A pod's connection that begins before them
 * never gets them, and costs it, or the cluster's DNS, a timeout of that length.
 */
export async function awaitServices(run: Run): Promise<void> {
  const asked = await askCluster(run, nodeClient(run), readNetworkSettings);
  const cluster = asked && withDefaults(asked.answer.clusterConfig ?? {}, '');
  if (!cluster || cluster.proxy.disabled) return;
  const server = `https://${joinHostPort(apiServiceAddress(cluster), 443)}`;
  await withDeadline(run.signal, WAIT_MS, async (waiting, end) => {
    const attempt = async (): Promise<void> => {
      // The request carries no credentials, so any certificate will do.
      const api = run.connect({ server, insecure: true, direct: true });
      await withDeadline(waiting, ATTEMPT_MS, (signal) => api.call('GET', '/livez', { signal, isText: true }))
        .catch(allow((error) => error instanceof ApiError))
        .finally(() => api.close());
      end(new TimedOut());
    };
    // Attempts overlap, since one that began too early gets no answer.
    for (; ; await sleep(EVERY_MS, waiting)) attempt().catch(() => {});
  }).catch(allow((error) => error instanceof TimedOut));
}
