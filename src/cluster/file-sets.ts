// The contents of the files that rollouts carry. Each set is a Secret, and each file in it is encrypted to the cluster's
// service-account key, which only control planes have. So a reader of Secrets, or of etcd's disk, learns nothing.
import { type JsonWebKey, type KeyObject, createHmac, createPrivateKey, createPublicKey } from 'node:crypto';
import { GeneralEncrypt, type GeneralJWE, generalDecrypt } from 'jose';
import * as z from 'zod/mini';
import { type Api, find, list } from '../kube/api.ts';
import { type ConfigMap, withLabels } from '../kube/objects.ts';
import type { CarriedFile } from '../manifests/carried-files.ts';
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
export const setPath = (id: string): string => `${SECRETS}/${nameOf(id)}`;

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

export function setObject(set: SealedSet): ApiObject {
  const secret = systemObject('v1', 'Secret', nameOf(set.id));
  const metadata = { ...secret.metadata, labels: { [LABEL]: set.id } };
  return { ...secret, metadata, immutable: true, data: { [KEY]: toBase64(JSON.stringify(set)) } };
}

const setIn = (secret: ConfigMap | undefined): SealedSet | undefined =>
  SCHEMA.safeParse(parseJson(Buffer.from(secret?.data?.[KEY] ?? '', 'base64').toString())).data;

export const listSets = async (api: Api, signal: AbortSignal): Promise<SealedSet[]> =>
  (await list<ConfigMap>(api, withLabels(SECRETS, LABEL), signal)).flatMap((secret) => setIn(secret) ?? []);

/** The public keys by which the API server checks service accounts' tokens. */
export async function fetchRecipients(api: Api, signal: AbortSignal): Promise<KeyObject[]> {
  const { keys = [] } = (await find<{ keys?: JsonWebKey[] }>(api, '/openid/v1/jwks', signal)) ?? {};
  return keys.map((key) => createPublicKey({ key, format: 'jwk' }));
}

export async function seal({ path, content }: CarriedFile, salt: string, recipients: KeyObject[]): Promise<SealedFile> {
  const encryption = new GeneralEncrypt(Buffer.from(content)).setProtectedHeader({ enc: 'A256GCM' });
  for (const key of recipients)
    encryption
      .addRecipient(key)
      .setUnprotectedHeader({ alg: key.asymmetricKeyType === 'rsa' ? 'RSA-OAEP-256' : 'ECDH-ES+A256KW' });
  const keys = recipients.map((key) => key.export({ type: 'spki', format: 'pem' }));
  return { path, digest: digestOf(salt, [content, keys]), sealed: { ...(await encryption.encrypt()) } };
}

const AGAIN = "Give each of them to 'nodeboot rollout --file' again.";

export const missingSet = (id: string): NodebootError =>
  new NodebootError(
    'STATE_UNREADABLE',
    `The Secret kube-system/${nameOf(id)}, with the cluster's files, is gone or damaged`,
    AGAIN,
  );

export const fetchSet = async (api: Api, id: string, signal: AbortSignal): Promise<SealedSet> =>
  setIn(await find<ConfigMap>(api, setPath(id), signal)) ?? Promise.reject(missingSet(id));

/** `key` is the text of sa.key. */
export function openSet(set: SealedSet, key: string): Promise<CarriedFile[]> {
  const open = async ({ path, sealed }: SealedFile): Promise<CarriedFile> => {
    try {
      const { plaintext } = await generalDecrypt(sealed as unknown as GeneralJWE, createPrivateKey(key));
      return { path, content: Buffer.from(plaintext).toString() };
    } catch {
      throw new NodebootError('PKI_UNUSABLE', `This host's sa.key does not open the cluster's file ${path}`, AGAIN);
    }
  };
  return Promise.all(set.files.map(open));
}
