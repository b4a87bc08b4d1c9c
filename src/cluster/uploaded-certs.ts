import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { type Api, hasStatus } from '../kube/api.ts';
import { applyObject } from '../kube/objects.apply.ts';
import { objectPath } from '../kube/objects.ts';
import { newToken, tokenSecret } from '../kube/tokens.ts';
import { NodebootError } from '../support/errors.ts';
import { type ApiObject, systemObject } from '../support/object.ts';
import { type Waiting, retry } from '../support/waiting.ts';

/** The files that control planes share, by their key in the Secret. A file that does not exist is empty. */
export type SharedFiles = Record<string, string>;

export const CERTS_SECRET = systemObject('v1', 'Secret', 'kubeadm-certs');

const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const UPLOAD_AGAIN =
  "On a control plane, run 'nodeboot init phase upload-certs --upload-certs', and join with the key that it prints.";

export const generateCertificateKey = (): string => randomBytes(32).toString('hex');

/** Stores the files encrypted, and gives the Secrets that it made. The cluster deletes them after two hours. */
export async function uploadCerts(api: Api, files: SharedFiles, key: string, waiting: Waiting): Promise<ApiObject[]> {
  // Only tokens expire, so the Secret is owned by one that is good for nothing else.
  const description = 'Deletes the kubeadm-certs Secret when it expires';
  const timer = tokenSecret(newToken({ description, ttlMs: 2 * 3_600_000, usages: [], groups: [] }));
  const { name, uid } = (await applyObject(api, timer, waiting)).object.metadata;
  const owner = { apiVersion: 'v1', kind: 'Secret', name, uid, controller: true, blockOwnerDeletion: true };
  const secret = {
    ...CERTS_SECRET,
    metadata: { ...CERTS_SECRET.metadata, ownerReferences: [owner] },
    data: Object.fromEntries(Object.entries(files).map(([file, text]) => [file, text && encrypt(text, key)])),
  };
  await applyObject(api, secret, waiting);
  return [timer, secret];
}

export async function downloadCerts(api: Api, key: string, waiting: Waiting): Promise<SharedFiles> {
  try {
    const { data = {} } = await retry(waiting, () =>
      api.call<{ data?: Record<string, string | null> }>('GET', objectPath(CERTS_SECRET), { signal: waiting.signal }),
    );
    return Object.fromEntries(Object.entries(data).map(([file, value]) => [file, value ? decrypt(value, key) : '']));
  } catch (error) {
    // The rule that lets a token read the Secret is made with it.
    if (!hasStatus(error, 403, 404)) throw error;
    const message = 'The cluster has no uploaded certificates: none were uploaded, or their two hours have passed';
    throw new NodebootError('CERTIFICATE_KEY_REFUSED', message, UPLOAD_AGAIN);
  }
}

function encrypt(text: string, key: string): string {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv('aes-256-gcm', Buffer.from(key, 'hex'), nonce);
  return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64');
}

function decrypt(value: string, key: string): string {
  const bytes = Buffer.from(value, 'base64');
  try {
    const cipher = createDecipheriv('aes-256-gcm', Buffer.from(key, 'hex'), bytes.subarray(0, NONCE_BYTES), {
      authTagLength: TAG_BYTES,
    });
    cipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]).toString();
  } catch {
    const message = 'The certificate key does not open the uploaded certificates; each upload has a key of its own';
    throw new NodebootError('CERTIFICATE_KEY_REFUSED', message, UPLOAD_AGAIN);
  }
}
