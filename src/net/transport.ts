import { unescape } from 'node:querystring';
import { BALANCER_SERVER } from '../support/balancer-address.ts';
import { toBase64 } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError, RetryableError, Unanswered, errnoOf, messageOf } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';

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
  /** In place of a body: the events of a watch, from a transport that has them as data. */
  events?: AsyncIterable<object>;
}

/** The connections to one server. */
export interface Transport {
  send(request: Request): Promise<Reply>;
  close(): void;
}

/** A transport whose code is slow to load, and so loads at the first request. */
export function lazyTransport(load: () => Promise<Transport>): Transport {
  let loading: Promise<Transport> | undefined;
  return {
    send: async (request) => (await (loading ??= load())).send(request),
    close: () => void loading?.then((transport) => transport.close()).catch(() => {}),
  };
}

/** The host's own authorities, or undefined for those built into Node.js. */
export type TrustedCas = () => Promise<string | undefined>;

export const connectionError = (code: string): Error => Object.assign(new Error(code), { code });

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
    // While the local balancer is rolled out, it may lead to an API server whose certificate is not renewed yet.
    return new (server === BALANCER_SERVER ? RetryableError : NodebootError)('TLS_UNTRUSTED', message, hint);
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
