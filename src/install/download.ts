import type { Run } from '../engine/run.ts';
import { readAtMost } from '../host/files.ts';
import type { HttpReply } from '../net/http-get.ts';
import { SET_THE_CLOCK, explainNetworkError, retryAfterMsOf } from '../net/transport.ts';
import { hostOf, isLoopback } from '../support/address.ts';
import { NodebootError, RetryableError, errnoOf, hasCode } from '../support/errors.ts';
import { formatSize } from '../support/text.ts';
import { pauseAfter, timedOut } from '../support/waiting.ts';

export interface Download {
  url: string;
  /** In bytes. */
  limit: number;
  accept?: string;
  /** It is sent by POST, to this URL alone. */
  form?: URLSearchParams;
  /** It is trusted besides the host's authorities. */
  ca?: string;
  /** How long a failure is tried again, for a server that has others behind it. */
  giveUpAfterMs?: number;
  /** Gives the `authorization` header: without an argument the last one, and else one that meets this challenge. */
  authorize?: (challenge?: string) => Promise<string | undefined>;
  /** For a file that the server does not have. */
  absence?: { what: string; hint: string };
}

/** The server answers in plain HTTP. */
export class NoTls extends NodebootError {}

/** An object store answers 403 for a file that it does not have, unless the reader may list its files. */
class Forbidden extends NodebootError {}

export const isAbsence = (error: unknown): boolean =>
  hasCode(error, 'DOWNLOAD_NOT_FOUND') || error instanceof Forbidden;

// Long enough for the network of a host that has just booted, and shorter than the deadline for a host with no network.
const GIVE_UP_AFTER_MS = 60_000;
const MAX_FRUITLESS_REPLIES = 5;
const METERED_FROM = 2 ** 16;

/** A URL for a message. Its login and its query may be secrets. */
export function shownUrl(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

/** For a source whose checksums come the same way as its files. */
export function warnOfPlainHttp({ reporter }: Run, url: string | undefined): void {
  if (!url?.startsWith('http:') || hostOf(url) === 'localhost' || isLoopback(hostOf(url))) return;
  reporter.warn(
    `${new URL(url).origin} has no TLS, so anyone on the way to it could replace what root will run.`,
    'INSECURE',
  );
}

/** The bytes of a file, each once, over as many connections as that takes. */
export async function* download(run: Run, file: Download): AsyncGenerator<Buffer> {
  const { signal, reporter } = run;
  const { giveUpAfterMs = GIVE_UP_AFTER_MS } = file;
  const meter = meterOf(run);
  let received = 0;
  let fruitless = 0;
  let lastByteAt = performance.now();
  let cause: NodebootError | undefined;
  for (let pauseMs = 100; ; pauseMs = Math.min(pauseMs * 2, 3000)) {
    const before = received;
    const connection = new AbortController();
    const close = (): void => connection.abort();
    signal.addEventListener('abort', close);
    let reply: HttpReply | undefined;
    try {
      signal.throwIfAborted();
      reply = await open(run, file, received, connection.signal);
      for await (const part of skipTo(received, reply, file, meter)) {
        received += part.length;
        yield part;
      }
      return;
    } catch (error) {
      if (signal.aborted)
        throw timedOut(signal) ? tooSlow(file, received, received > before ? undefined : cause) : signal.reason;
      const failure = explain(file, error, reply && received);
      if (received > before) [fruitless, pauseMs, lastByteAt] = [0, 100, performance.now()];
      else if (reply) fruitless++;
      const isHopeless = fruitless >= MAX_FRUITLESS_REPLIES || performance.now() - lastByteAt > giveUpAfterMs;
      if (!(failure instanceof RetryableError) || isHopeless) throw failure;
      if (failure.message !== cause?.message) reporter.step(`Trying again: ${failure.message}`);
      cause = failure;
    } finally {
      signal.removeEventListener('abort', close);
      close();
    }
    // The next round says why the signal has aborted.
    await pauseAfter(cause, pauseMs * (0.75 + Math.random() / 2), signal).catch(() => {});
  }
}

export const downloadWhole = (run: Run, file: Download): Promise<Buffer> => readAtMost(download(run, file), Infinity);

async function open({ get }: Run, file: Download, from: number, signal: AbortSignal): Promise<HttpReply> {
  const { url, accept = '*/*', authorize } = file;
  const headers = { accept, 'accept-encoding': 'identity', ...(from > 0 && { range: `bytes=${from}-` }) };
  const ask = (authorization: string | undefined): Promise<HttpReply> =>
    get(url, { ...headers, ...(authorization && { authorization }) }, signal, file.ca, file.form);
  let reply = await ask(await authorize?.());
  // A host that a redirect has led to has no say in where credentials go.
  const challenge = reply.status === 401 && reply.origin === new URL(url).origin && reply.header('www-authenticate');
  const answer = challenge && (await authorize?.(challenge));
  if (answer) reply = await ask(answer);
  if (reply.status === 200 || reply.status === 206) return reply;
  throw refusal(file, reply);
}

/** A server may ignore `Range`, or begin earlier than it was asked to. */
async function* skipTo(from: number, reply: HttpReply, file: Download, meter: Meter): AsyncGenerator<Buffer> {
  const range = /^bytes (\d+)-\d+\/(\d+)?/.exec((reply.status === 206 && reply.header('content-range')) || '');
  let position = Number(range?.[1] ?? 0);
  const size = Number((range ? range[2] : reply.header('content-length')) ?? 0);
  const tooLarge = (): Error =>
    new NodebootError(
      'DOWNLOAD_INVALID',
      `${shownUrl(file.url)} is larger than ${formatSize(file.limit)}`,
      'Check that the server has the right file there.',
    );
  if (size > file.limit) throw tooLarge();
  if (position > from) throw new Error('the server resumed at the wrong place');
  for await (const part of reply.body) {
    const fresh = part.subarray(Math.max(0, from - position));
    position += part.length;
    if (position > file.limit) throw tooLarge();
    if (fresh.length === 0) continue;
    if (position > METERED_FROM) meter(file.url, position, size);
    yield fresh;
  }
  if (position < Math.max(size, from)) throw new Error('the reply ended early');
}

function refusal({ url, absence }: Download, reply: HttpReply): NodebootError {
  const answer = `${shownUrl(url)} answers with HTTP ${reply.status}`;
  if (reply.status === 404 || reply.status === 410) {
    const message = absence ? `${absence.what} was not found: ${answer}` : answer;
    return new NodebootError('DOWNLOAD_NOT_FOUND', message, absence?.hint ?? 'Check the URL.');
  }
  if (reply.status >= 500 || reply.status === 408 || reply.status === 429) {
    const retryAfterMs = retryAfterMsOf(reply.header('retry-after'));
    return new RetryableError('DOWNLOAD_FAILED', answer, 'Try again later, or use another server.', { retryAfterMs });
  }
  const hint = `Check the login, and that the server has the file. ${absence?.hint ?? ''}`.trim();
  return new (reply.status === 403 ? Forbidden : NodebootError)('DOWNLOAD_REFUSED', answer, hint);
}

/** `cutAt` is given when the reply had begun. */
function explain({ url }: Download, error: unknown, cutAt: number | undefined): NodebootError {
  if (error instanceof NodebootError) return error;
  const { origin = new URL(url).origin } = error as { origin?: string };
  const hint = 'Check the network, the proxy variables and --mirror. A host with no network needs --bundle.';
  if (cutAt !== undefined)
    return new RetryableError('DOWNLOAD_FAILED', `${shownUrl(url)} was cut off after ${formatSize(cutAt)}`, hint);
  if (['EPROTO', 'ERR_SSL_WRONG_VERSION_NUMBER'].includes(errnoOf(error) ?? ''))
    return new NoTls('TLS_UNTRUSTED', `The TLS handshake with ${origin} failed`, 'Check that it serves HTTPS.');
  const explained = explainNetworkError(origin, error);
  if (hasCode(explained, 'API_UNREACHABLE')) return new RetryableError('DOWNLOAD_FAILED', explained.message, hint);
  const { code, message } = explained as NodebootError;
  const trust = `Check the URL, and add the server's CA to this host's, or name it in SSL_CERT_FILE.`;
  return code === 'CLOCK_SKEW'
    ? new RetryableError(code, message, SET_THE_CLOCK)
    : new NodebootError(code, message, trust);
}

const tooSlow = ({ url }: Download, received: number, cause: NodebootError | undefined): NodebootError =>
  cause ??
  new NodebootError(
    'DOWNLOAD_FAILED',
    `${shownUrl(url)} was not downloaded by the deadline, after ${formatSize(received)}`,
    'Allow more time with --timeout.',
  );

const MIB = 2 ** 20;

/** `size` is zero where the server does not say. */
type Meter = (file: string, received: number, size: number) => void;

/** One figure for all the downloads of a run. */
const meterOf = (run: Run): Meter =>
  run.keep('download meter', () => {
    const files = new Map<string, { received: number; size: number }>();
    const sum = (field: 'received' | 'size'): number =>
      Math.ceil([...files.values()].reduce((total, file) => total + file[field], 0) / MIB);
    return (file: string, received: number, size: number): void => {
      const before = files.get(file)?.received ?? 0;
      files.set(file, { received, size: Math.max(size, received) });
      if (Math.ceil(before / MIB) < Math.ceil(received / MIB))
        run.reporter.progress?.('MiB downloaded', sum('received'), sum('size'));
    };
  });
