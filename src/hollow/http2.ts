import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from 'node:http2';
import type { Socket } from 'node:net';
import { type Connect, createApi } from '../kube/api.ts';
import { openConnection, tlsOptionsOf } from '../net/connection.ts';
import { type Environment, proxyFor, proxySilent } from '../net/proxy.ts';
import { type Reply, type Request, type Transport, type TrustedCas, connectionError } from '../net/transport.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { NodebootError } from '../support/errors.ts';
import { timedOut, untilAborted } from '../support/waiting.ts';

/** API clients that each hold one HTTP/2 connection, as a kubelet does, through the proxy that `env` names. */
export function connectOverHttp2(env: Environment, trustedCas?: TrustedCas): Connect {
  return (access) => createApi(access.server, http2Transport(access, env, trustedCas), access.token);
}

const PING_TIMEOUT_MS = 15_000;
// The default of 64 KiB would cost a round trip for every 64 KiB of a list.
const WINDOW_BYTES = 4 * 1024 * 1024;

export function http2Transport(
  access: Access,
  env: Environment,
  trustedCas?: TrustedCas,
  pingTimeoutMs = PING_TIMEOUT_MS,
): Transport {
  const { server } = access;
  const proxy = access.direct ? undefined : proxyFor(server, env);
  const prefix = new URL(access.server).pathname.replace(/\/$/, '');
  // More than one only while an old connection finishes its streams after a GOAWAY.
  const sockets = new Set<Socket>();
  let current: ClientHttp2Session | undefined;
  let opening: Promise<ClientHttp2Session> | undefined;
  let pinging: ClientHttp2Session | undefined;
  const closing = new AbortController();

  async function open(): Promise<ClientHttp2Session> {
    const tls = { ...tlsOptionsOf(access), ALPNProtocols: ['h2', 'http/1.1'] };
    const socket = await openConnection({ server, proxy, trustedCas }, tls, closing.signal);
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    if (socket.alpnProtocol !== 'h2') {
      socket.destroy();
      throw noHttp2(server);
    }
    const session = connect(access.server, {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: WINDOW_BYTES },
      // Node.js counts unread replies against this, in megabytes, and refuses new streams beyond it.
      maxSessionMemory: 256,
    });
    // Each stream gets the error too.
    session.on('error', () => {});
    session.once('connect', () => session.destroyed || session.setLocalWindowSize(WINDOW_BYTES));
    return (current = session);
  }

  const opened = (signal: AbortSignal): Promise<ClientHttp2Session> =>
    untilAborted((opening ??= open().finally(() => (opening = undefined))), signal).catch((error: unknown) => {
      throw proxy && timedOut(signal) ? proxySilent(proxy, server) : error;
    });

  // A peer that vanished sends no reset, and every request on its connection would wait in vain.
  function dropIfDead(session: ClientHttp2Session): void {
    if (pinging === session || session.destroyed) return;
    pinging = session;
    const timer = setTimeout(() => session.destroy(connectionError('ETIMEDOUT')), pingTimeoutMs).unref();
    session.ping(() => {
      clearTimeout(timer);
      pinging = undefined;
    });
  }

  return {
    async send(request) {
      request.signal.throwIfAborted();
      closing.signal.throwIfAborted();
      const session = current && !current.closed && !current.destroyed ? current : await opened(request.signal);
      return exchange(session, { ...request, path: prefix + request.path }, () => dropIfDead(session));
    },
    close() {
      closing.abort(connectionError('ECONNRESET'));
      current?.destroy();
      for (const socket of sockets) socket.destroy(connectionError('ECONNRESET'));
    },
  };
}

function exchange(session: ClientHttp2Session, request: Request, onTimeout: () => void): Promise<Reply> {
  const { method, path, headers, body, signal } = request;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const stream = session.request({ ':method': method, ':path': path, ...headers }, { endStream: body === undefined });
    const abort = (): void => {
      if (stream.readableEnded) return;
      stream.close(constants.NGHTTP2_CANCEL);
      stream.destroy(signal.reason as Error);
      reject(signal.reason as Error);
      if (timedOut(signal)) onTimeout();
    };
    signal.addEventListener('abort', abort);
    let answered = false;
    stream.on('error', reject).on('close', () => {
      signal.removeEventListener('abort', abort);
      if (!answered) reject(connectionError('ECONNRESET'));
    });
    stream.on('response', ({ ':status': status = 0, 'retry-after': retryAfter }) => {
      answered = true;
      resolve({ status, retryAfter, body: chunksOf(stream) });
    });
    if (body !== undefined) stream.end(body);
  });
}

// Node.js ends a stream whose connection was lost as if its reply were whole.
async function* chunksOf(stream: ClientHttp2Stream): AsyncIterable<Buffer> {
  yield* stream;
  if (stream.rstCode) throw connectionError('ECONNRESET');
}

function noHttp2(server: string): NodebootError {
  const hint = 'Use an address of the API server itself, or of a load balancer that passes TLS through.';
  return new NodebootError('API_BAD_REPLY', `${server} does not speak HTTP/2`, hint);
}
