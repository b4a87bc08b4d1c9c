// The cluster keeps each version of an add-on in a Secret, for as long as a revision names it.
import { gunzipSync, gzipSync } from 'node:zlib';
import { invalidConfig } from '../config/problems.ts';
import { type Api, find, list } from '../kube/api.ts';
import { type ConfigMap, withLabels } from '../kube/objects.ts';
import { dig, parseJson } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type ApiObject, systemObject } from '../support/object.ts';
import type { Addon } from './addon.ts';

/** The id is random. Every node can read it, and could test guesses at a Secret's value against a checksum. */
export interface Copy extends Addon {
  id: string;
}

const SECRETS = '/api/v1/namespaces/kube-system/secrets';
const LABEL = 'nodeboot/addon';
const KEY = 'addon.json.gz';
const MAX_BYTES = 2 ** 20;
const nameOf = (id: string): string => `nodeboot-addon-${id}`;
export const copyPath = (id: string): string => `${SECRETS}/${nameOf(id)}`;

export function pack({ name, manifests }: Addon): Buffer {
  const bytes = gzipSync(JSON.stringify({ version: 1, name, manifests }));
  if (bytes.length <= MAX_BYTES) return bytes;
  const problem = `The add-on ${name} is larger than the limit of 1 MiB when it is compressed`;
  throw invalidConfig([problem], 'Split it into several add-ons.');
}

export const copyObject = (copy: Copy): ApiObject =>
  systemObject('v1', 'Secret', nameOf(copy.id), {
    metadata: { labels: { [LABEL]: copy.id } },
    immutable: true,
    data: { [KEY]: pack(copy).toString('base64') },
  });

function copyIn(secret: ConfigMap | undefined): Copy | undefined {
  try {
    const value = parseJson(gunzipSync(Buffer.from(secret?.data?.[KEY] ?? '', 'base64')).toString());
    return dig(value, 'version') === 1 ? { ...(value as Addon), id: secret!.metadata!.labels![LABEL]! } : undefined;
  } catch {
    return undefined;
  }
}

export const listCopies = async (api: Api, signal: AbortSignal): Promise<Copy[]> =>
  (await list<ConfigMap>(api, withLabels(SECRETS, LABEL), signal)).flatMap((secret) => copyIn(secret) ?? []);

export const missingCopy = (name: string, id: string): NodebootError =>
  new NodebootError(
    'STATE_UNREADABLE',
    `The Secret kube-system/${nameOf(id)}, with the add-on ${name}, is gone or damaged`,
    "Give that add-on to 'nodeboot rollout --addon' again.",
  );

export const fetchCopy = async (api: Api, name: string, id: string, signal: AbortSignal): Promise<Copy> =>
  copyIn(await find<ConfigMap>(api, copyPath(id), signal)) ?? Promise.reject(missingCopy(name, id));
