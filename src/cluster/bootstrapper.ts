import { NotYet } from '../support/errors.ts';
import { hasStatus } from './api.ts';
import { NEW_TOKEN } from './discovery.ts';

/** A new cluster refuses a bootstrap token until its Secret and RBAC rules arrive, so a refusal may pass. */
export async function asBootstrapper<T>(call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    if (hasStatus(error, 401)) {
      const message = 'The API server does not accept the token: it is unknown or has expired';
      throw new NotYet('TOKEN_UNKNOWN', message, NEW_TOKEN);
    }
    if (hasStatus(error, 403)) {
      throw new NotYet(
        'API_NOT_READY',
        error.message,
        "The token must be in the group system:bootstrappers:kubeadm:default-node-token, and the cluster needs kubeadm's RBAC rules.",
      );
    }
    throw error;
  }
}
