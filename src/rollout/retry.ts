import { hasStatus } from '../kube/api.ts';
import { RetryableError } from '../support/errors.ts';
import { type Waiting, retry } from '../support/waiting.ts';

/** As `retry`. A rollout restarts API servers, and one that has just started refuses all until it has read its roles. */
export const retryWhileStarting = <T>(waiting: Waiting, attempt: () => Promise<T>): Promise<T> =>
  retry(
    waiting,
    () =>
      attempt().catch((error: unknown) => {
        throw hasStatus(error, 403) ? new RetryableError(error.code, error.message, error.hint) : error;
      }),
    500,
  );
