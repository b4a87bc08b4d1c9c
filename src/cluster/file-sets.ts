// The contents of the files that rollouts carry. Each set is a Secret, and each file in it is encrypted to the cluster's
// service-account key, which only control planes have. So a reader of Secrets, or of etcd's disk, learns nothing.
import { type JsonWebKey, type KeyObject, createHmac, createPublicKey } from 'node:crypto';
import * as z from 'zod/mini';
import { type Api, find, list } from '../kube/api.ts';
import { type ConfigMap, withLabels } from '../kube/objects.ts';
import type { CarriedFile } from '../manifests/carried-files.ts';
import { openSealed, sealText } from '../pki/sealing.ts';
import { parseJson, toBase64 } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type ApiObject, systemObject } from '../support/object.ts';

const SCHEMA = z.object({
  version: z.literal(1),
  id: z.string(),
  /** All sets of a cluster share it. Every node can read an id, and could otherwise test guesses at a file against it. */
  salt: z.string(),
  files: z.array(z.object({ path: z.string(), digest: z.string(), sealed: z.looseObject({}) })),
});

export type SealedSet = z.infer<typeof SCHEMA>;
export type SealedFile = SealedSet['files'][number];

const SECRETS = '/api/v1/namespaces/kube-system/secrets';
const LABEL = 'nodeboot/files';
const KEY = 'files.json';
const nameOf = (id: string): string => `nodeboot-files-${id}`;

const digestOf = (salt: string, value: unknown): string =>
  createHmac('sha256', salt).update(JSON.stringify(value)).digest('hex').slice(0, 20);

/** The same files give the same id. */
export const setOf = (salt: string, files: SealedFile[]): SealedSet => ({
  version: 1,
  id:
    files.length > 0
      ? digestOf(
          salt,
          files.map(({ path, digest }) => [path, digest]),
        )
      : '',
  salt,
  files,
});

/** A Secret cannot change, so a set that is sealed to another key has another `suffix` to its name. */
export function setObject(set: SealedSet, suffix = ''): ApiObject {
  const secret = systemObject('v1', 'Secret', nameOf(set.id) + suffix);
  const metadata = { ...secret.metadata, labels: { [LABEL]: set.id } };
  return { ...secret, metadata, immutable: true, data: { [KEY]: toBase64(JSON.stringify(set)) } };
}

const setIn = (secret: ConfigMap | undefined): SealedSet | undefined =>
  SCHEMA.safeParse(parseJson(Buffer.from(secret?.data?.[KEY] ?? '', 'base64').toString())).data;

/** Each with the path of its Secret. */
export const listSets = async (
  api: Api,
  signal: AbortSignal,
  labels = LABEL,
): Promise<(SealedSet & { at: string })[]> =>
  (await list<ConfigMap>(api, withLabels(SECRETS, labels), signal)).flatMap((secret) => {
    const set = setIn(secret);
    return set ? { ...set, at: `${SECRETS}/${secret.metadata?.name}` } : [];
  });

/** The public keys by which the API server checks service accounts' tokens. */
export async function fetchRecipients(api: Api, signal: AbortSignal): Promise<KeyObject[]> {
  const { keys = [] } = (await find<{ keys?: JsonWebKey[] }>(api, '/openid/v1/jwks', signal)) ?? {};
  return keys.map((key) => createPublicKey({ key, format: 'jwk' }));
}

export async function seal({ path, content }: CarriedFile, salt: string, recipients: KeyObject[]): Promise<SealedFile> {
  const keys = recipients.map((key) => key.export({ type: 'spki', format: 'pem' }));
  return { path, digest: digestOf(salt, [content, keys]), sealed: await sealText(content, recipients) };
}

const AGAIN = "Give each of them to 'nodeboot rollout --file' again.";

export const missingSet = (id: string): NodebootError =>
  new NodebootError(
    'STATE_UNREADABLE',
    `The Secret kube-system/${nameOf(id)}, with the cluster's files, is gone or damaged`,
    AGAIN,
  );

export const fetchSet = async (api: Api, id: string, signal: AbortSignal): Promise<SealedSet> =>
  (await listSets(api, signal, `${LABEL}=${id}`)).at(-1) ?? Promise.reject(missingSet(id));

/** `key` is the text of sa.key. */
export function openSet(set: SealedSet, key: string): Promise<CarriedFile[]> {
  const open = async ({ path, sealed }: SealedFile): Promise<CarriedFile> => {
    const content = await openSealed(sealed, key);
    if (content !== undefined) return { path, content };
    throw new NodebootError('PKI_UNUSABLE', `This host's sa.key does not open the cluster's file ${path}`, AGAIN);
  };
  return Promise.all(set.files.map(open));
}
