import { request as requestHttp } from 'node:http';
import { Agent, type RequestOptions, request as requestHttps } from 'node:https';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, type TLSSocket, connect as connectTls } from 'node:tls';
import { hostOf, isAddress, joinHostPort } from '../support/address.ts';
import { timedOut, untilAborted, withDeadline } from '../support/waiting.ts';
import { type Proxy, proxyRefused, proxySilent, proxyUnreachable } from './proxy.ts';
import { type TrustedCas, basicAuthOf, portOf } from './transport.ts';

/** The way to one server through a proxy. */
export interface Route {
  server: string;
  proxy: Proxy;
  /** What an https:// proxy is verified by. */
  trustedCas?: TrustedCas;
}

const CONNECT_TIMEOUT_MS = 30_000;

/** A TLS connection to the server, inside the proxy's CONNECT tunnel. The signal counts only until it is made. */
export function openTunnel(route: Route, tls: ConnectionOptions, parent?: AbortSignal): Promise<TLSSocket> {
  return withDeadline(parent, CONNECT_TIMEOUT_MS, async (signal) => {
    let socket: Socket | undefined;
    try {
      socket = await askForTunnel(route, signal);
      // Without `host`, the certificate of a server that has no name would be checked against "localhost".
      const secure = connectTls({ ...tls, host: hostOf(route.server), socket });
      const handshake = new Promise((resolve, reject) => secure.once('secureConnect', resolve).on('error', reject));
      await untilAborted(handshake, signal);
      return secure;
    } catch (error) {
      socket?.destroy();
      throw timedOut(signal) ? proxySilent(route.proxy, route.server) : error;
    }
  });
}

/** Keeps tunnels alive for HTTP/1. A request's `dialSignal` ends the attempt to open one for it. */
export class TunnelAgent extends Agent {
  readonly #route: Route;

  constructor(route: Route) {
    super({ keepAlive: true });
    this.#route = route;
  }

  override createConnection(options: RequestOptions, done: (error: Error | null, socket: Duplex) => void): undefined {
    const { dialSignal, ...tls } = options as ConnectionOptions & { dialSignal?: AbortSignal };
    openTunnel(this.#route, tls, dialSignal).then((socket) => done(null, socket), done as (error: Error) => void);
  }
}

async function askForTunnel({ server, proxy, trustedCas }: Route, signal: AbortSignal): Promise<Socket> {
  const target = joinHostPort(hostOf(server), portOf(server));
  const name = hostOf(proxy.url);
  const login = basicAuthOf(proxy.url);
  const headers = { host: target, ...(login && { 'proxy-authorization': login }) };
  const options = { method: 'CONNECT', path: target, headers, agent: false };
  // Node.js would otherwise expect the proxy's certificate to have the name in the Host header.
  const tls = proxy.url.protocol === 'https:' && { ca: await trustedCas?.(), servername: isAddress(name) ? '' : name };
  const call = tls ? requestHttps(proxy.url.origin, { ...options, ...tls }) : requestHttp(proxy.url.origin, options);
  const answer = new Promise<Socket>((resolve, reject) => {
    call.on('error', (error) => reject(proxyUnreachable(proxy, server, error)));
    call.on('connect', ({ statusCode, statusMessage, headers }, socket) => {
      socket.on('error', () => {});
      if (statusCode === 200) resolve(socket.setNoDelay());
      else reject(proxyRefused(proxy, server, `${statusCode} ${statusMessage}`, headers['retry-after']));
    });
    call.end();
  });
  return untilAborted(answer, signal).catch((error: unknown) => {
    call.socket?.destroy();
    call.destroy();
    throw error;
  });
}
