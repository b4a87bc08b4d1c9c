import { type Api, ApiBusy, ApiError, type CallOptions } from '../kube/api.ts';
import { NodebootError, errnoOf } from '../support/errors.ts';
import { TimedOut, sleep } from '../support/waiting.ts';
import type { Metrics } from './metrics.ts';

// These tell whether an object exists, which is what the request was meant to find out.
const ANSWERS = new Set(['GET 404', 'DELETE 404', 'DELETE 409', 'POST 409']);

const MAX_TRIES = 10;

/** A client that counts its requests and their failures, and waits for as long as a busy server asks. */
export function metered(api: Api, metrics: Metrics): Api {
  /** Counts a failure and sits out any pause that it asks for. True if the request may simply be sent again. */
  async function handleFailure(verb: string, path: string, error: unknown, signal?: AbortSignal): Promise<boolean> {
    if (signal?.aborted || !(error instanceof NodebootError)) return false;
    if (errnoOf(error.cause) === 'EMFILE') throw outOfFiles();
    const status = error instanceof ApiError || error instanceof ApiBusy ? error.status : undefined;
    if (ANSWERS.has(`${verb} ${status}`)) return false;
    metrics.failed(`${verb} ${resourceOf(path)}`, String(status ?? error.code), error);
    if (!(error instanceof ApiBusy)) return false;
    const pauseMs = error.retryAfterMs ?? (status === 429 ? 1000 : 0);
    await sleep(pauseMs * (1 + Math.random() / 4), signal).catch((reason: unknown) => {
      throw reason instanceof TimedOut ? error : reason;
    });
    return status === 429;
  }

  return {
    server: api.server,
    async call<T>(method: Parameters<Api['call']>[0], path: string, options?: CallOptions) {
      for (let tries = 1; ; tries++) {
        metrics.requests++;
        try {
          return await api.call<T>(method, path, options);
        } catch (error) {
          if (!(await handleFailure(method, path, error, options?.signal)) || tries === MAX_TRIES) throw error;
        }
      }
    },
    async *watch<T>(path: string, signal: AbortSignal) {
      metrics.requests++;
      try {
        yield* api.watch<T>(path, signal);
      } catch (error) {
        await handleFailure('WATCH', path, error, signal);
        throw error;
      }
    },
    withToken: (token) => metered(api.withToken(token), metrics),
    close: () => api.close(),
  };
}

/** `pods/status` for `/api/v1/namespaces/default/pods/web/status`. */
function resourceOf(path: string): string {
  const rest = path.replace(/\?.*/, '').replace(/^\/(api\/v1\/|apis\/[^/]+\/[^/]+\/)?(namespaces\/[^/]+\/)?/, '');
  const [resource = '', , subresource] = rest.split('/');
  return subresource ? `${resource}/${subresource}` : resource;
}

const outOfFiles = (): NodebootError =>
  new NodebootError(
    'PREFLIGHT_FAILED',
    'This process may open no more files, and each node that joins by token needs a connection',
    "Raise the limit with 'ulimit -n', or divide the nodes among processes with --shard.",
  );
