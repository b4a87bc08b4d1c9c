import type { ClientRequest } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { SecureContext } from 'node:tls';
import { isAddress, hostOf } from '../support/address.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { type Connect, createApi } from './api.ts';
import { type Environment, proxyFor, proxyRefused, proxyUnreachable } from './proxy.ts';
import { type Transport, tlsOptionsOf } from './transport.ts';

/** API clients over HTTP/1.1 with keep-alive, through the proxy that `env` names. */
export function connectOverHttps(env: Environment): Connect {
  return (access) => createApi(access.server, httpsTransport(access, env), access.token);
}

export function httpsTransport(access: Access, env: Environment): Transport {
  const proxy = access.direct ? undefined : proxyFor(access.server, env);
  const tls = tlsOptionsOf(access);
  // Parsing a key takes longer than a refused connection does, so all connections share one context.
  let secureContext: SecureContext | undefined;
  const pool = proxy
    ? import('./proxy-agent.ts').then(({ proxyAgent }) => proxyAgent(proxy))
    : import('node:https').then(({ Agent }) => new Agent({ keepAlive: true }));

  return {
    async send({ method, path, headers, body, signal }) {
      const [agent, { request }] = [await pool, await import('node:https')];
      const { createSecureContext } = await import('node:tls');
      // A process's first context is slow to make, so any program that is about to be started goes first.
      if (!secureContext) await nextTurn();
      const options = { ...tls, secureContext: (secureContext ??= createSecureContext(tls)), agent, method, headers };
      return new Promise((resolve, reject) => {
        const call = request(access.server + path, options);
        // Ending the call directly also covers a proxy that never answers, where the request has no socket yet.
        const abort = (): void => {
          call.destroy();
          reject(signal.reason as Error);
        };
        if (signal.aborted) abort();
        signal.addEventListener('abort', abort);
        call.on('close', () => signal.removeEventListener('abort', abort));
        call.on('response', (reply) => {
          const { 'retry-after': retryAfter, location } = reply.headers;
          resolve({ status: reply.statusCode ?? 0, retryAfter, location, body: reply });
        });
        if (proxy) watchProxy(call, proxy, access.server, reject);
        else limitConnectTime(call, access.server);
        call.on('error', reject);
        call.end(body);
      });
    },
    close: () => void pool.then((agent) => agent.destroy()),
  };
}

const CONNECT_TIMEOUT_MS = 2000;

// The kernel doubles its pause between lost SYNs, so a new connection finds a returning server sooner than an old one.
function limitConnectTime(call: ClientRequest, server: string): void {
  call.on('socket', (socket) => {
    if (!socket.connecting) return;
    const start = (): void => {
      const giveUp = (): void => {
        if (socket.connecting) call.destroy(Object.assign(new Error('timed out'), { code: 'ETIMEDOUT' }));
      };
      // On a busy host the timer may come due before a finished connection has been noticed.
      const timer = setTimeout(() => setImmediate(giveUp), CONNECT_TIMEOUT_MS);
      socket.once('connect', () => clearTimeout(timer)).once('close', () => clearTimeout(timer));
    };
    if (isAddress(hostOf(server))) start();
    else socket.once('lookup', start);
  });
}

function watchProxy(call: ClientRequest, proxy: URL, server: string, reject: (error: Error) => void): void {
  let answered = false;
  call.on('proxyConnect', ({ statusCode, statusText }: { statusCode: number; statusText: string }) => {
    answered = true;
    if (statusCode !== 200) reject(proxyRefused(proxy, server, `${statusCode} ${statusText}`));
  });
  call.on('error', (error) => {
    if (!answered) reject(proxyUnreachable(proxy, server, error));
  });
}
