// What the balancer asks of each API server, with the node's own credentials.
import { type Api, ApiBusy, type Connect, allowStatus } from '../kube/api.ts';
import { API_ENDPOINTS_PATH, type Endpoints, serversOf } from '../kube/objects.ts';
import { minorOf } from '../kubelet/version.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { type Identity, isUsable } from '../state/identity.ts';
import { BALANCER_HOST } from '../support/balancer-address.ts';
import { messageOf } from '../support/errors.ts';
import type { Verdict } from './pool.ts';

const timeoutMs = 5000;

export interface ServerClients {
  check(url: string, wasReady: boolean): Promise<Verdict>;
  /** The API servers that are up, as this one knows them. */
  list(url: string): Promise<string[]>;
  setIdentity(identity: Identity | undefined): void;
}

export function createServerClients(connect: Connect): ServerClients {
  const clients = new Map<string, Api>();
  let access: Partial<Access> = {};
  let retired: Api[] = [];
  const clientAt = (server: string): Api =>
    clients.get(server) ?? clients.set(server, connect({ ...access, server, direct: true })).get(server)!;

  async function check(api: Api, wasReady: boolean): Promise<Verdict> {
    // A server that does not let this node ask is up, at least.
    const ask = (path: string): Promise<string | undefined> =>
      api.call<string>('GET', path, { isText: true, timeoutMs }).catch(allowStatus(401, 403));
    try {
      await ask('/readyz');
      const version = wasReady ? undefined : /"gitVersion": *"([^"]+)/.exec((await ask('/version')) ?? '')?.[1];
      return { state: 'ready', minor: version ? minorOf(version) : undefined };
    } catch (error) {
      // A node may not ask for /readyz/shutdown itself.
      const isStopping = error instanceof ApiBusy && /[:,] shutdown failed/.test(error.message);
      return isStopping ? { state: 'stopping' } : { state: 'failing', why: messageOf(error) };
    }
  }

  return {
    check: (url, wasReady) => check(clientAt(url), wasReady),
    // From the server's cache, since every node asks.
    list: async (url) =>
      serversOf(await clientAt(url).call<Endpoints>('GET', `${API_ENDPOINTS_PATH}?resourceVersion=0`, { timeoutMs })),
    setIdentity(identity) {
      const { ca, certificate, key } = identity?.access ?? {};
      // A server passes only with a certificate that the balancer's clients will accept.
      access = { ca, insecure: !ca, serverName: BALANCER_HOST, ...(isUsable(identity) && { certificate, key }) };
      // A check that is under way must not fail for this.
      for (const api of retired) api.close();
      retired = [...clients.values()];
      clients.clear();
    },
  };
}
