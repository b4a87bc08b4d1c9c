import type { Socket } from 'node:net';
import { unescape } from 'node:querystring';
import type { ConnectionOptions } from 'node:tls';
import { hostOf, isAddress } from '../support/address.ts';
import { toBase64 } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError, RetryableError, Unanswered, errnoOf, messageOf } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import type { Access } from '../pki/kubeconfig.ts';

export interface Request {
  method: string;
  path: string;
  headers: Record<string, string>;
  body?: string;
  signal: AbortSignal;
}

export interface Reply {
  status: number;
  retryAfter?: string;
  location?: string;
  date?: string;
  body: AsyncIterable<Buffer>;
}

/** The connections to one server. */
export interface Transport {
  send(request: Request): Promise<Reply>;
  close(): void;
}

/** The host's own authorities, or undefined for those built into Node.js. */
export type TrustedCas = () => Promise<string | undefined>;

/** `check` is Node.js's `checkServerIdentity`, whose module is slow to load. */
export function tlsOptionsOf(access: Access, check: ConnectionOptions['checkServerIdentity'] & {}): ConnectionOptions {
  const { ca, insecure, certificate, key } = access;
  const name = access.serverName || hostOf(access.server);
  return {
    // An empty list spares the time that loading the built-in authorities takes.
    ca: insecure ? [] : ca,
    // As in Go, a trusted CA need not be a root.
    allowPartialTrustChain: true,
    rejectUnauthorized: !insecure,
    cert: certificate,
    key,
    // TLS does not let a client announce an address, though a certificate may be for one.
    servername: isAddress(name) ? '' : name,
    checkServerIdentity: (_, presented) => check(name, presented),
  };
}

export const connectionError = (code: string): Error => Object.assign(new Error(code), { code });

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

export const portOf = (server: string): number =>
  Number(new URL(server).port || (server.startsWith('http:') ? 80 : 443));

/** The header's value for the login in a URL. `unescape` keeps a stray percent sign, where decodeURIComponent throws. */
export const basicAuthOf = ({ username, password }: URL): string | undefined =>
  username || password ? `Basic ${toBase64(unescape(`${username}:${password}`))}` : undefined;

// Beyond this, a mistaken value would keep a node out long after the server is well again.
const MAX_RETRY_AFTER_MS = 60_000;

/** The pause that a Retry-After header asks for, in seconds or as a date. */
export function retryAfterMsOf(header = ''): number | undefined {
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, MAX_RETRY_AFTER_MS) : undefined;
}

/** Why a request failed. Once its signal has aborted that is the cause, unless the transport knows who was silent. */
export const failureOf = (server: string, error: unknown, signal: AbortSignal): unknown =>
  signal.aborted && !(error instanceof Unanswered) ? signal.reason : explainNetworkError(server, error);

const NETWORK_CAUSES: Record<string, string> = {
  ECONNREFUSED: 'the connection was refused',
  ECONNRESET: 'the connection was reset',
  EPIPE: 'the connection was reset',
  ETIMEDOUT: 'the connection timed out',
  EHOSTUNREACH: 'there is no route to it',
  ENETUNREACH: 'there is no route to it',
  ENOTFOUND: 'its name does not resolve',
  EAI_AGAIN: 'the DNS server did not answer',
  EPROTO: 'the TLS handshake failed',
};

/** Puts a socket or TLS error in plain words, and decides whether waiting can fix it. */
export function explainNetworkError(server: string, error: unknown): NodebootError {
  if (error instanceof NodebootError) return error;
  const code = errnoOf(error) ?? '';
  if (code === 'CERT_NOT_YET_VALID') {
    const message = `The certificate of ${server} is not valid yet by this host's clock, ${formatTime(Date.now())}`;
    return new RetryableError('CLOCK_SKEW', message, SET_THE_CLOCK);
  }
  if (code === 'CERT_HAS_EXPIRED') {
    const message = `The certificate of ${server} has expired by this host's clock, ${formatTime(Date.now())}`;
    const hint = "If that time is right, run 'nodeboot certs renew all' on the control plane.";
    return new NodebootError('TLS_UNTRUSTED', message, hint);
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    const message = `The certificate of ${server} is for other names: ${excerpt(messageOf(error))}`;
    const hint = "Use one of those names, or add this one to the cluster's apiServer.certSANs.";
    return new NodebootError('TLS_UNTRUSTED', message, hint);
  }
  if (/^(UNABLE_TO_|CERT_|INVALID_(CA|PURPOSE))|SELF_SIGNED/.test(code)) {
    const message = `The certificate of ${server} is not from the expected CA: ${excerpt(messageOf(error))}`;
    const hint = 'Check the endpoint, and that nothing on the way intercepts TLS.';
    return new NodebootError('TLS_UNTRUSTED', message, hint);
  }
  return new RetryableError(
    'API_UNREACHABLE',
    `Cannot reach ${server}: ${NETWORK_CAUSES[code] ?? excerpt(messageOf(error))}`,
    'Check the address and port, the firewall, and that the API server is running.',
    { cause: error },
  );
}

export const SET_THE_CLOCK = "Set this host's clock, for example with 'timedatectl set-ntp true'.";
