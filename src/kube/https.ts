import { setImmediate as nextTurn } from 'node:timers/promises';
import type { SecureContext } from 'node:tls';
import { timedOut } from '../support/waiting.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { type Connect, createApi } from './api.ts';
import { type Environment, proxyFor, proxySilent } from '../net/proxy.ts';
import { type Transport, type TrustedCas, limitConnectTime, tlsOptionsOf } from '../net/transport.ts';

const WATCH_PROBE_MS = 15_000;

/** API clients over HTTP/1.1 with keep-alive, through the proxy that `env` names. etcd gets gRPC. */
export function connectOverHttps(env: Environment, trustedCas?: TrustedCas): Connect {
  return (access) => {
    const transport = access.isEtcd ? lazyEtcdTransport(access) : httpsTransport(access, env, trustedCas);
    return createApi(access.server, transport, access.token);
  };
}

export function httpsTransport(access: Access, env: Environment, trustedCas?: TrustedCas): Transport {
  const proxy = access.direct ? undefined : proxyFor(access.server, env);
  // Parsing a key takes longer than a refused connection does, so all connections share one context.
  let secureContext: SecureContext | undefined;
  const pool = proxy
    ? import('../net/tunnel.ts').then(
        ({ TunnelAgent }) => new TunnelAgent({ server: access.server, proxy, trustedCas }),
      )
    : import('node:https').then(({ Agent }) => new Agent({ keepAlive: true }));

  return {
    async send({ method, path, headers, body, signal }) {
      const agent = await pool;
      const { request } = await import('node:https');
      const { checkServerIdentity, createSecureContext } = await import('node:tls');
      const tls = tlsOptionsOf(access, checkServerIdentity);
      // Node.js 26 keeps no connection alive whose identity check is the request's alone.
      agent.options.checkServerIdentity = tls.checkServerIdentity;
      // A process's first context is slow to make, so any program that is about to be started goes first.
      if (!secureContext) await nextTurn();
      secureContext ??= createSecureContext(tls);
      signal.throwIfAborted();
      const options = { ...tls, secureContext, agent, method, headers, dialSignal: signal };
      return new Promise((resolve, reject) => {
        const call = request(access.server + path, options);
        const abort = (): void => {
          // Until the tunnel is open, the request has no socket.
          const isSilent = proxy && !call.socket && timedOut(signal);
          reject(isSilent ? proxySilent(proxy, access.server) : (signal.reason as Error));
          call.destroy();
        };
        signal.addEventListener('abort', abort);
        call.on('close', () => signal.removeEventListener('abort', abort));
        call.on('response', (reply) => {
          const { 'retry-after': retryAfter, location, date } = reply.headers;
          resolve({ status: reply.statusCode ?? 0, retryAfter, location, date, body: reply });
        });
        if (!proxy) call.on('socket', (socket) => limitConnectTime(socket, access.server));
        // A watch may be silent for minutes, and would not otherwise notice that its server is gone.
        if (path.includes('watch=true')) call.setSocketKeepAlive(true, WATCH_PROBE_MS);
        call.on('error', reject);
        call.end(body);
      });
    },
    close: () => void pool.then((agent) => agent.destroy()),
  };
}

/** gRPC is slow to load, and few runs need it. */
function lazyEtcdTransport(access: Access): Transport {
  let loading: Promise<Transport> | undefined;
  const load = async (): Promise<Transport> => (await import('../etcd/grpc/transport.ts')).etcdTransport(access);
  return {
    send: async (request) => (await (loading ??= load())).send(request),
    close: () => void loading?.then((transport) => transport.close()).catch(() => {}),
  };
}
