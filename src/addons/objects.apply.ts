// Objects of any kind, by server-side apply.
import { type Api, ApiBusy, ApiError, find } from '../kube/api.ts';
import { dig, mergeFields } from '../support/data.ts';
import { NodebootError, RetryableError } from '../support/errors.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { CREATED_LABEL, MANAGER, type Manifest } from './addon.ts';
import type { Locator } from './locator.observe.ts';

/** The cluster lacks what an object needs, and may get it from another object or from an operator. */
export class Premature extends RetryableError {}

export interface Outcome {
  before: ApiObject | undefined;
  after: ApiObject;
}

const WAIT_HINT = 'Add what is missing to an add-on, or see why its pods do not run. Then run the same command again.';

/** With `isTrial` the API server checks the object and says what it would become, and stores nothing. */
export async function applyManifest(
  { api, locate, signal }: { api: Api; locate: Locator; signal: AbortSignal },
  manifest: Manifest,
  isTrial: boolean,
): Promise<Outcome> {
  const { object, origin } = manifest;
  const place = await locate(object);
  if (!place)
    throw new Premature(
      'API_NOT_READY',
      `${origin}: the cluster has no kind ${object.kind} in ${object.apiVersion}`,
      WAIT_HINT,
    );
  const path = `${place.collection}/${encodeURIComponent(object.metadata.name)}`;
  try {
    const before = await find<ApiObject>(api, path, signal);
    const isOwn = !before || dig(before, 'metadata', 'labels', CREATED_LABEL) !== undefined;
    const metadata = { namespace: place.namespace ?? null, ...(isOwn && { labels: { [CREATED_LABEL]: 'true' } }) };
    const query = `fieldManager=${MANAGER}&force=true&fieldValidation=Strict${isTrial ? '&dryRun=All' : ''}`;
    const body = { ...object, metadata: mergeFields(object.metadata, metadata) };
    const options = { body, signal, contentType: 'application/apply-patch+yaml' };
    return { before, after: await api.call<ApiObject>('PATCH', `${path}?${query}`, options) };
  } catch (error) {
    throw error instanceof ApiError || error instanceof ApiBusy ? explain(error, manifest) : error;
  }
}

function explain({ status, message }: ApiError | ApiBusy, { object, origin }: Manifest): NodebootError {
  const detail = message.replace(/^\S+ answered \d+: /, '');
  // The API server answers a field of the wrong type with a 500.
  const isInvalid = /failed to create typed|error decoding|failed to convert/.test(detail);
  const lacks = status === 403 && /not found|no PriorityClass|being terminated/.test(detail);
  const mayPass = !isInvalid && (status >= 500 || [404, 409, 429].includes(status) || lacks);
  // The API server quotes the value that it refuses.
  const field = /\S+: (field not declared in schema|Required value|Invalid value|Forbidden|Too long)/.exec(detail)?.[0];
  const shown = object.kind === 'Secret' && !mayPass ? (field ?? `it is refused with the status ${status}`) : detail;
  const text = `${origin}: ${objectName(object)}: ${shown}`;
  return mayPass
    ? new Premature('API_NOT_READY', text, WAIT_HINT)
    : new NodebootError('CONFIG_INVALID', text, 'Fix that manifest.');
}
