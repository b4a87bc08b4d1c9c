import { RetryableError } from '../support/errors.ts';
import { hasStatus } from './api.ts';
import { NEW_TOKEN } from './discovery.observe.ts';

/** A new cluster refuses a bootstrap token until its Secret and RBAC rules arrive, so a refusal may pass. */
export const asBootstrapper = <T>(call: Promise<T>): Promise<T> => call.catch(explainRefusal);

function explainRefusal(error: unknown): never {
  if (!hasStatus(error, 401, 403)) throw error;
  const unknown = 'The API server does not accept the token: it is unknown or has expired';
  if (error.status === 401) throw new RetryableError('TOKEN_UNKNOWN', unknown, NEW_TOKEN);
  const group = 'The token must be in the group system:bootstrappers:kubeadm:default-node-token';
  throw new RetryableError('API_NOT_READY', error.message, `${group}, and the cluster needs kubeadm's RBAC rules.`);
}
