// TLS connections to a server: direct, or inside a proxy's CONNECT tunnel.
import { type ClientRequest, type IncomingMessage, type RequestOptions, request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import type { Socket } from 'node:net';
import { type ConnectionOptions, type TLSSocket, checkServerIdentity, connect } from 'node:tls';
import type { Access } from '../pki/kubeconfig.ts';
import { hostOf, isAddress, joinHostPort } from '../support/address.ts';
import { timedOut, untilAborted, withDeadline } from '../support/waiting.ts';
import { type Proxy, proxyRefused, proxySilent, proxyUnreachable } from './proxy.ts';
import { type TrustedCas, basicAuthOf, connectionError, portOf } from './transport.ts';

/** The way to one server. */
export interface Route {
  server: string;
  proxy: Proxy | undefined;
  /** What an https:// proxy is verified by. */
  trustedCas?: TrustedCas;
}

const HANDSHAKE_TIMEOUT_MS = 30_000;

/** The signal counts only until the connection is made. */
export function openConnection(route: Route, tls: ConnectionOptions, parent?: AbortSignal): Promise<TLSSocket> {
  const { server, proxy } = route;
  return withDeadline(parent, HANDSHAKE_TIMEOUT_MS, async (signal) => {
    let socket: Socket | undefined;
    try {
      socket = proxy && (await openTunnel(route, proxy, signal));
      // Without `host`, the certificate of a server that has no name would be checked against "localhost".
      const secure = connect({ ...tls, host: hostOf(server), port: portOf(server), socket }).setNoDelay();
      socket ??= secure;
      const handshake = new Promise((resolve, reject) => secure.once('secureConnect', resolve).on('error', reject));
      await untilAborted(handshake, signal);
      return secure;
    } catch (error) {
      socket?.destroy();
      if (!timedOut(signal)) throw error;
      throw proxy ? proxySilent(proxy, server) : connectionError('ETIMEDOUT');
    }
  });
}

async function openTunnel({ server, trustedCas }: Route, proxy: Proxy, signal: AbortSignal): Promise<Socket> {
  const path = joinHostPort(hostOf(server), portOf(server));
  const call = await requestToProxy(proxy, trustedCas, { method: 'CONNECT', path, headers: { host: path } });
  const answer = new Promise<Socket>((resolve, reject) => {
    call.on('error', (error) => reject(proxyUnreachable(proxy, server, error)));
    call.on('connect', (reply: IncomingMessage, socket) => {
      socket.on('error', () => {});
      if (reply.statusCode === 200) resolve(socket.setNoDelay());
      else reject(proxyRefused(proxy, server, reply));
    });
    call.end();
  });
  return untilAborted(answer, signal).catch((error: unknown) => {
    call.socket?.destroy();
    call.destroy();
    throw error;
  });
}

/** Begins a request that is addressed to the proxy itself, with its login. */
export async function requestToProxy(
  { url }: Proxy,
  trustedCas: TrustedCas | undefined,
  given: RequestOptions & { headers: Record<string, string> },
): Promise<ClientRequest> {
  const login = basicAuthOf(url);
  const options = {
    ...given,
    headers: { ...given.headers, ...(login && { 'proxy-authorization': login }) },
    agent: false,
  };
  if (url.protocol === 'http:') return requestHttp(url.origin, options);
  // Node.js would otherwise expect the proxy's certificate to have the name in the Host header.
  return requestHttps(url.origin, { ...options, ca: await trustedCas?.(), servername: serverNameOf(hostOf(url)) });
}

export function tlsOptionsOf(access: Access): ConnectionOptions {
  const { ca, insecure, certificate, key } = access;
  const name = access.serverName || hostOf(access.server);
  return {
    // An empty list spares the time that loading the built-in authorities takes.
    ca: insecure ? [] : ca,
    // As in Go, a trusted CA need not be a root. Setting this loads the built-in authorities too.
    allowPartialTrustChain: !insecure,
    rejectUnauthorized: !insecure,
    cert: certificate,
    key,
    servername: serverNameOf(name),
    checkServerIdentity: (_, presented) => checkServerIdentity(name, presented),
  };
}

/** TLS does not let a client announce an address, though a certificate may be for one. */
export const serverNameOf = (host: string): string => (isAddress(host) ? '' : host);

const CONNECT_TIMEOUT_MS = 2000;

/** The kernel doubles its pause between lost SYNs, so a new connection finds a returning server sooner than an old one. */
export function limitConnectTime(socket: Socket, server: string): void {
  if (!socket.connecting) return;
  const start = (): void => {
    const giveUp = (): void => {
      if (socket.connecting) socket.destroy(connectionError('ETIMEDOUT'));
    };
    // On a busy host the timer may come due before a finished connection has been noticed.
    const timer = setTimeout(() => setImmediate(giveUp), CONNECT_TIMEOUT_MS);
    socket.once('connect', () => clearTimeout(timer)).once('close', () => clearTimeout(timer));
  };
  if (isAddress(hostOf(server))) start();
  else socket.once('lookup', start);
}
