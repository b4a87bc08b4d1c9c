import type { ConnectionOptions } from 'node:tls';
import { formatTime } from '../support/duration.ts';
import { NodebootError, NotYet, errnoOf, messageOf } from '../support/errors.ts';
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
  body: AsyncIterable<Buffer>;
}

/** The connections to one server. */
export interface Transport {
  send(request: Request): Promise<Reply>;
  close(): void;
}

export const tlsOptionsOf = ({ ca, insecure, certificate, key, serverName }: Access): ConnectionOptions => ({
  // An empty list spares the time that loading the built-in authorities takes.
  ca: insecure ? [] : ca,
  rejectUnauthorized: !insecure,
  cert: certificate,
  key,
  ...(serverName && { servername: serverName }),
});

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
    return new NotYet('CLOCK_SKEW', message, SET_THE_CLOCK);
  }
  if (code === 'CERT_HAS_EXPIRED') {
    const message = `The certificate of ${server} has expired by this host's clock, ${formatTime(Date.now())}`;
    const hint = "If that time is right, run 'nodeboot certs renew all' on the control plane.";
    return new NodebootError('TLS_UNTRUSTED', message, hint);
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    const message = `The certificate of ${server} is for other names: ${messageOf(error)}`;
    const hint = "Use one of those names, or add this one to the cluster's apiServer.certSANs.";
    return new NodebootError('TLS_UNTRUSTED', message, hint);
  }
  if (/^(UNABLE_TO_|CERT_|INVALID_(CA|PURPOSE))|SELF_SIGNED/.test(code)) {
    const message = `The certificate of ${server} is not from the expected CA: ${messageOf(error)}`;
    const hint = 'Check the endpoint, and that nothing on the way intercepts TLS.';
    return new NodebootError('TLS_UNTRUSTED', message, hint);
  }
  return new NotYet(
    'API_UNREACHABLE',
    `Cannot reach ${server}: ${NETWORK_CAUSES[code] ?? messageOf(error).trim()}`,
    'Check the address and port, the firewall, and that the API server is running.',
    { cause: error },
  );
}

export const SET_THE_CLOCK = "Set this host's clock, for example with 'timedatectl set-ntp true'.";
