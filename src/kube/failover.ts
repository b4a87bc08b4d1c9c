import { RetryableError } from '../support/errors.ts';
import type { Api } from './api.ts';

/** One client for several addresses of a cluster. A call that fails still throws, and the next one goes to another. */
export function withFailover(apis: Api[]): Api {
  let current = apis[0]!;
  const moveOn = (from: Api, error: unknown): never => {
    if (error instanceof RetryableError && current === from) current = apis[(apis.indexOf(from) + 1) % apis.length]!;
    throw error;
  };
  return {
    get server() {
      return current.server;
    },
    call<T>(...request: Parameters<Api['call']>) {
      const api = current;
      return api.call<T>(...request).catch((error: unknown) => moveOn(api, error));
    },
    async *watch<T>(path: string, signal: AbortSignal) {
      const api = current;
      try {
        yield* api.watch<T>(path, signal);
      } catch (error) {
        moveOn(api, error);
      }
    },
    withToken: (token) => withFailover(apis.map((api) => api.withToken(token))),
    close: () => apis.forEach((api) => api.close()),
  };
}
