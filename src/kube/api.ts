import { readAtMost } from '../host/files.ts';
import { type Reply, type Transport, failureOf, retryAfterMsOf } from '../net/transport.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { dig, digString, isFields, parseJson } from '../support/data.ts';
import { allow, type Handler, NodebootError, RetryableError, Unanswered } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { pauseAfter, timedOut, withDeadline } from '../support/waiting.ts';

export interface CallOptions {
  signal?: AbortSignal;
  body?: unknown;
  /** `application/json` by default, and a merge patch for PATCH. */
  contentType?: string;
  accept?: string;
  /** A list may be of any size; any other reply is refused beyond 8 MiB. */
  isList?: boolean;
  /** For work that takes the server longer than a usual request. */
  timeoutMs?: number;
  /** A health probe: the reply is given as plain text. */
  isText?: boolean;
  /** Is told the time by the server's clock, whatever the reply's status. */
  onDate?: (time: number) => void;
}

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

/** A Kubernetes API client. A failure that may pass is a `RetryableError`; a refusal by the server is an `ApiError`. */
export interface Api {
  readonly server: string;
  call<T>(method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE', path: string, options?: CallOptions): Promise<T>;
  /** The events of a path that has `watch=true`, until the server ends the stream. */
  watch<T>(path: string, signal: AbortSignal): AsyncIterable<WatchEvent<T>>;
  /** A client that sends this token over the same connections. */
  withToken(token: string | undefined): Api;
  close(): void;
}

export type Connect = (access: Access) => Api;

/** A reply with a status from 300 to 499, other than 429. */
export class ApiError extends NodebootError {
  readonly status: number;

  constructor(status: number, message: string, hint = 'Check that the credentials are current and may do this.') {
    super('API_REFUSED', message, hint);
    this.status = status;
  }
}

/** A 429 or 5xx reply. */
export class ApiBusy extends RetryableError {
  readonly status: number;
  /** The `details.causes` of the reply, such as the budget that refuses an eviction. */
  readonly causes: unknown[];

  constructor(status: number, message: string, retryAfter?: string, causes?: unknown) {
    super('API_NOT_READY', message, 'Look at the health of the API server and etcd, then try again.', {
      retryAfterMs: retryAfterMsOf(retryAfter),
    });
    this.status = status;
    this.causes = Array.isArray(causes) ? causes : [];
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): error is ApiError =>
  error instanceof ApiError && statuses.includes(error.status);

/** For `.catch`: a reply with one of these statuses gives undefined. */
export const allowStatus = (...statuses: number[]): Handler => allow((error) => hasStatus(error, ...statuses));

/** For `.catch`: a reply with one of these statuses becomes a failure that `retry` waits out. */
export function retryOnStatus(statuses: number[], hint = 'Run the command again.'): (error: unknown) => never {
  return (error) => {
    throw hasStatus(error, ...statuses) ? new RetryableError('API_NOT_READY', error.message, hint) : error;
  };
}

/** GETs an object that may not exist. */
export const find = <T>(api: Api, path: string, signal?: AbortSignal): Promise<T | undefined> =>
  api.call<T>('GET', path, { signal }).catch(allowStatus(404));

/** The objects of a collection that is small enough for one reply. */
export const list = async <T>(api: Api, path: string, signal: AbortSignal): Promise<T[]> =>
  (await api.call<{ items?: T[] }>('GET', path, { signal, isList: true })).items ?? [];

const MAX_REPLY_BYTES = 8 * 1024 * 1024;
const REPLY_TIMEOUT_MS = 10_000;
const LIST_TIMEOUT_MS = 60_000;

const timeoutOf = ({ timeoutMs, isList }: CallOptions): number =>
  timeoutMs ?? (isList ? LIST_TIMEOUT_MS : REPLY_TIMEOUT_MS);

export function createApi(server: string, transport: Transport, token?: string): Api {
  const send = (method: string, path: string, signal: AbortSignal, options: CallOptions = {}): Promise<Reply> => {
    const headers: Record<string, string> = {
      accept: options.accept ?? 'application/json, */*',
      'user-agent': 'nodeboot',
    };
    if (token) headers.authorization = `Bearer ${token}`;
    if (options.body === undefined) return transport.send({ method, path, headers, signal });
    headers['content-type'] = options.contentType ?? `application/${method === 'PATCH' ? 'merge-patch+' : ''}json`;
    const body = JSON.stringify(options.body);
    // Node.js sends a DELETE's body with no length, and the server then takes it for the start of the next request.
    headers['content-length'] = String(Buffer.byteLength(body));
    return transport.send({ method, path, headers, signal, body });
  };

  return {
    server,
    call: <T>(method: string, path: string, options: CallOptions = {}) =>
      withDeadline(options.signal, timeoutOf(options), async (signal) => {
        let reply: Reply | undefined;
        try {
          reply = await send(method, path, signal, options);
          if (reply.date) options.onDate?.(Date.parse(reply.date));
          const text = await readBody(server, reply, options.isList ? Infinity : MAX_REPLY_BYTES);
          const value = parseJson(text) ?? (options.isText ? failedChecks(text) : undefined);
          if (reply.status >= 300) throw statusError(server, reply.status, value, reply.retryAfter);
          if (options.isText) return text as T;
          if (!isFields(value)) throw badReply(server, 'sent a reply that is not a JSON object');
          return value as T;
        } catch (error) {
          if (!timedOut(signal) || error instanceof Unanswered) throw failureOf(server, error, signal);
          if (reply) throw badReply(server, 'began a reply and did not finish it');
          throw options.signal?.aborted ? signal.reason : badReply(server, 'did not reply in time');
        }
      }).catch(async (error: unknown) => {
        // A probe polls at its own pace to catch the moment that a server has started, and yields only to overload.
        const isThrottled = options.isText && error instanceof ApiBusy && error.status === 429;
        if (isThrottled) await pauseAfter(error, 0, options.signal).catch(() => {});
        throw error;
      }),

    async *watch<T>(path: string, signal: AbortSignal) {
      try {
        const reply = await send('GET', path, signal);
        if (reply.status >= 300) {
          const status = parseJson(await readBody(server, reply, MAX_REPLY_BYTES));
          throw statusError(server, reply.status, status, reply.retryAfter);
        }
        if (reply.events) return void (yield* reply.events as AsyncIterable<WatchEvent<T>>);
        for await (const line of readLines(server, reply)) {
          const event = parseJson(line);
          if (!isFields(event) || !isFields(event.object)) throw badReply(server, 'sent a broken watch event');
          if (event.type === 'ERROR') throw statusError(server, Number(event.object.code) || 500, event.object);
          yield event as unknown as WatchEvent<T>;
        }
      } catch (error) {
        throw failureOf(server, error, signal);
      }
    },

    withToken: (other) => createApi(server, transport, other),
    close: () => transport.close(),
  };
}

export async function readBody(server: string, reply: Reply, limit: number): Promise<string> {
  const body = await readAtMost(reply.body, limit + 1);
  if (body.length > limit) throw tooLarge(server, limit);
  return body.toString();
}

async function* readLines(server: string, reply: Reply): AsyncIterable<string> {
  let pending: Buffer = Buffer.alloc(0);
  for await (const chunk of reply.body) {
    pending = pending.length > 0 ? Buffer.concat([pending, chunk]) : chunk;
    for (let end = pending.indexOf('\n'); end >= 0; end = pending.indexOf('\n')) {
      yield pending.toString('utf8', 0, end);
      pending = pending.subarray(end + 1);
    }
    if (pending.length > MAX_REPLY_BYTES) throw tooLarge(server, MAX_REPLY_BYTES);
  }
}

/** A health endpoint lists its checks, and marks those that fail. */
const failedChecks = (text: string): { message?: string } => ({
  message: text.match(/(?<=^\[-\])\S+ failed/gm)?.join(', '),
});

function statusError(server: string, status: number, body: unknown, retryAfter?: string): NodebootError {
  const detail = digString(body, 'message');
  const message = `${server} answered ${status}${detail ? `: ${excerpt(detail)}` : ''}`;
  if (status !== 429 && status < 500) return new ApiError(status, message);
  // An error in the middle of a watch has no header of its own.
  const seconds = dig(body, 'details', 'retryAfterSeconds');
  const pause = retryAfter ?? (typeof seconds === 'number' ? String(seconds) : undefined);
  return new ApiBusy(status, message, pause, dig(body, 'details', 'causes'));
}

const NOT_AN_API_SERVER =
  'Check that the endpoint is a Kubernetes API server, and what stands between it and this host.';

export const badReply = (server: string, what: string): RetryableError =>
  new RetryableError('API_BAD_REPLY', `${server} ${what}`, NOT_AN_API_SERVER);

const tooLarge = (server: string, limit: number): NodebootError =>
  new NodebootError('API_BAD_REPLY', `${server} sent a reply of more than ${limit / 2 ** 20} MiB`, NOT_AN_API_SERVER);
