import { RetryableError } from '../support/errors.ts';
import { sleep } from '../support/waiting.ts';
import { type Api, ApiError, type CallOptions, hasStatus } from './api.ts';

/** A 403 from an API server that is ready, which no waiting ends. */
export class Forbidden extends ApiError {
  constructor(message: string) {
    super(403, message, "Check that the credentials may do this. 'nodeboot status' on a control plane checks its own.");
  }
}

// Behind a balancer, the server that is ready may not be the one that refused.
const CONFIRMATIONS = 2;
const PAUSE_MS = 150;

/**
 * An API server that has just started forbids everything until it has read its roles, and is not ready until then. This
 * client makes such a 403 a `RetryableError`, and any other a `Forbidden`.
 */
export function confirmingRefusals(api: Api): Api {
  async function call<T>(method: Parameters<Api['call']>[0], path: string, options: CallOptions = {}): Promise<T> {
    const { signal } = options;
    for (let confirmed = 0; ; confirmed++) {
      try {
        return await api.call<T>(method, path, options);
      } catch (error) {
        if (!hasStatus(error, 403) || error instanceof Forbidden) throw error;
        if (confirmed === CONFIRMATIONS) throw new Forbidden(error.message);
        await api.call('GET', '/readyz', { signal, isText: true }).catch(() => {
          throw new RetryableError(error.code, error.message, error.hint);
        });
        if (confirmed > 0) await sleep(PAUSE_MS, signal);
      }
    }
  }
  return { ...api, call };
}
