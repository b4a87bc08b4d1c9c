import { request as requestHttp } from 'node:http';
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from 'node:http2';
import { request as requestHttps } from 'node:https';
import type { Socket } from 'node:net';
import { type TLSSocket, connect as connectTls } from 'node:tls';
import { hostOf, isAddress, joinHostPort } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { timedOut } from '../support/waiting.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { type Connect, createApi } from './api.ts';
import { type Environment, proxyFor, proxyRefused, proxyUnreachable } from './proxy.ts';
import { type Reply, type Request, type Transport, tlsOptionsOf } from './transport.ts';
import { toBase64 } from '../support/data.ts';

/** API clients that each hold one HTTP/2 connection, as a kubelet does, through the proxy that `env` names. */
export function connectOverHttp2(env: Environment): Connect {
  return (access) => createApi(access.server, http2Transport(access, env), access.token);
}

const CONNECT_TIMEOUT_MS = 30_000;
const PING_TIMEOUT_MS = 15_000;
// The default of 64 KiB would cost a round trip for every 64 KiB of a list.
const WINDOW_BYTES = 4 * 1024 * 1024;

export function http2Transport(access: Access, env: Environment, pingTimeoutMs = PING_TIMEOUT_MS): Transport {
  const proxy = proxyFor(access.server, env);
  const prefix = new URL(access.server).pathname.replace(/\/$/, '');
  // More than one only while an old connection finishes its streams after a GOAWAY.
  const sockets = new Set<Socket>();
  let current: ClientHttp2Session | undefined;
  let opening: Promise<ClientHttp2Session> | undefined;
  let pinging: ClientHttp2Session | undefined;
  let closed = false;

  const own = (socket: Socket): void => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    if (closed) socket.destroy(connectionError('ECONNRESET'));
  };

  async function open(): Promise<ClientHttp2Session> {
    const socket = await handshake(access, proxy && (await tunnel(proxy, access.server, own)), own);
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
      if (closed) throw connectionError('ECONNRESET');
      const session =
        current && !current.closed && !current.destroyed
          ? current
          : await untilAborted((opening ??= open().finally(() => (opening = undefined))), request.signal);
      return exchange(session, { ...request, path: prefix + request.path }, () => dropIfDead(session));
    },
    close() {
      closed = true;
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
    stream.on('response', ({ ':status': status = 0, 'retry-after': retryAfter, location }) => {
      answered = true;
      resolve({ status, retryAfter, location, body: chunksOf(stream) });
    });
    if (body !== undefined) stream.end(body);
  });
}

// Node.js ends a stream whose connection was lost as if its reply were whole.
async function* chunksOf(stream: ClientHttp2Stream): AsyncIterable<Buffer> {
  yield* stream;
  if (stream.rstCode) throw connectionError('ECONNRESET');
}

function handshake(access: Access, through: Socket | undefined, own: (socket: Socket) => void): Promise<TLSSocket> {
  const host = hostOf(access.server);
  return new Promise((resolve, reject) => {
    const socket = connectTls({
      host,
      port: portOf(access.server),
      socket: through,
      servername: isAddress(host) ? undefined : host,
      ALPNProtocols: ['h2', 'http/1.1'],
      ...tlsOptionsOf(access),
    });
    socket.on('error', reject).setNoDelay();
    own(socket);
    limitTime(socket, 'secureConnect');
    socket.once('secureConnect', () => {
      if (socket.alpnProtocol === 'h2') resolve(socket);
      else socket.destroy(noHttp2(access.server));
    });
  });
}

function tunnel(proxy: URL, server: string, own: (socket: Socket) => void): Promise<Socket> {
  const target = joinHostPort(hostOf(server), portOf(server));
  const headers: Record<string, string> = { host: target };
  if (proxy.username) {
    const credentials = `${decodeURIComponent(proxy.username)}:${decodeURIComponent(proxy.password)}`;
    headers['proxy-authorization'] = `Basic ${toBase64(credentials)}`;
  }
  return new Promise((resolve, reject) => {
    const request = proxy.protocol === 'https:' ? requestHttps : requestHttp;
    const call = request(proxy.origin, { method: 'CONNECT', path: target, headers, agent: false });
    call.on('socket', (socket) => {
      own(socket);
      limitTime(socket, 'data');
    });
    call.on('error', (error) => reject(proxyUnreachable(proxy, server, error)));
    call.on('connect', ({ statusCode, statusMessage }, socket) => {
      socket.on('error', () => {});
      if (statusCode === 200) return resolve(socket);
      socket.destroy();
      reject(proxyRefused(proxy, server, `${statusCode} ${statusMessage}`));
    });
    call.end();
  });
}

function limitTime(socket: Socket, event: string): void {
  const timer = setTimeout(() => socket.destroy(connectionError('ETIMEDOUT')), CONNECT_TIMEOUT_MS);
  socket.once(event, () => clearTimeout(timer)).once('close', () => clearTimeout(timer));
}

function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

const portOf = (server: string): number => Number(new URL(server).port || 443);

const connectionError = (code: string): Error => Object.assign(new Error(code), { code });

function noHttp2(server: string): NodebootError {
  const hint = 'Use an address of the API server itself, or of a load balancer that passes TLS through.';
  return new NodebootError('API_BAD_REPLY', `${server} does not speak HTTP/2`, hint);
}
