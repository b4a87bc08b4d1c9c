// The one HTTP/1.1 client, for API servers and for downloads. It is not undici: compiling that library's parser costs a
// process over 150 ms of CPU and 40 MiB on Node.js 20, and its HTTP/2 client ends a watch when the server sends GOAWAY.
import { type ClientRequest, request as requestHttp } from 'node:http';
import { Agent, type RequestOptions, request as requestHttps } from 'node:https';
import type { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { type ConnectionOptions, createSecureContext } from 'node:tls';
import type { Access } from '../pki/kubeconfig.ts';
import { timedOut } from '../support/waiting.ts';
import { type Route, limitConnectTime, openConnection, requestToProxy, tlsOptionsOf } from './connection.ts';
import { proxyRefused, proxySilent, proxyUnreachable } from './proxy.ts';
import { type Reply, type Request, type Transport, connectionError } from './transport.ts';

export interface Client extends Transport {
  send(request: Request): Promise<Reply & { header(name: string): string | undefined }>;
}

const WATCH_PROBE_MS = 15_000;

/** With `silenceMs`, a connection may take that long to open or to send more. Without it, only opening has a limit. */
export function createClient(route: Route, tls: ConnectionOptions, silenceMs?: number): Client {
  const { server, proxy, trustedCas } = route;
  const isTls = server.startsWith('https:');
  const forwarder = isTls ? undefined : proxy;
  const agent = proxy ? new TunnelAgent(route, tls) : new Agent({ ...tls, keepAlive: true });

  async function begin({ method, path, headers, signal }: Request): Promise<ClientRequest> {
    const options = { method, headers, timeout: silenceMs, dialSignal: signal };
    if (isTls) return requestHttps(server + path, { ...options, agent });
    if (!forwarder) return requestHttp(server + path, { ...options, agent: false });
    const { host } = new URL(server);
    return requestToProxy(forwarder, trustedCas, { ...options, path: server + path, headers: { ...headers, host } });
  }

  return {
    async send(request) {
      const { path, body, signal } = request;
      signal.throwIfAborted();
      const call = await begin(request);
      return new Promise((resolve, reject) => {
        const abort = (): void => {
          // Until the tunnel is open, the request has no socket.
          const isSilent = proxy && !call.socket && timedOut(signal);
          reject(isSilent ? proxySilent(proxy, server) : (signal.reason as Error));
          call.destroy();
        };
        signal.addEventListener('abort', abort);
        call.on('close', () => signal.removeEventListener('abort', abort));
        call.on('error', (error) => reject(forwarder ? proxyUnreachable(forwarder, server, error) : error));
        call.on('response', (reply) => {
          const { statusCode: status = 0, headers } = reply;
          if (forwarder && status === 407) return reject(proxyRefused(forwarder, server, reply));
          const { 'retry-after': retryAfter, location, date } = headers;
          resolve({ status, retryAfter, location, date, header: (name) => headers[name]?.toString(), body: reply });
        });
        if (silenceMs) call.on('timeout', () => call.destroy(connectionError('ETIMEDOUT')));
        else if (!proxy) call.on('socket', (socket) => limitConnectTime(socket, server));
        // A watch may be silent for minutes, and would not otherwise notice that its server is gone.
        if (path.includes('watch=true')) call.setSocketKeepAlive(true, WATCH_PROBE_MS);
        if (signal.aborted) abort();
        else call.end(body);
      });
    },
    close: () => agent.destroy(),
  };
}

/** A client with a kubeconfig's trust and credentials. Parsing a key is slow, so its connections share one TLS context. */
export async function clientWith(access: Access, route: Route): Promise<Client> {
  // A process's first context is slow to make, so any program that is about to be started goes first.
  await setImmediate();
  const tls = tlsOptionsOf(access);
  return createClient(route, { ...tls, secureContext: createSecureContext(tls) });
}

/** Keeps tunnels alive. A request's `dialSignal` ends the attempt to open one for it. */
class TunnelAgent extends Agent {
  readonly #route: Route;

  constructor(route: Route, tls: ConnectionOptions) {
    super({ ...tls, keepAlive: true });
    this.#route = route;
  }

  override createConnection(options: RequestOptions, done: (error: Error | null, socket: Duplex) => void): undefined {
    const { dialSignal, ...tls } = options as ConnectionOptions & { dialSignal?: AbortSignal };
    openConnection(this.#route, tls, dialSignal).then((socket) => done(null, socket), done as (error: Error) => void);
  }
}
