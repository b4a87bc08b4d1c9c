import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { Change } from '../engine/resource.ts';
import { type Api, find, hasStatus } from '../kube/api.ts';
import { applyObject } from '../kube/objects.apply.ts';
import { objectPath } from '../kube/objects.ts';
import { type BootstrapToken, newToken, tokenOf, tokenPath, tokenSecret } from '../kube/tokens.ts';
import type { Cluster } from '../manifests/cluster.ts';
import { hasOwnKeys } from '../manifests/encryption-keys.ts';
import { SHARED_ENCRYPTION, moreSharedPaths, sharedPaths } from '../manifests/pki-plan.ts';
import { BOOTSTRAPPERS, readAccess } from '../manifests/rbac.render.ts';
import { listAt } from '../manifests/read-pod.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { type Fields, digString } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { type ApiObject, objectName, systemObject } from '../support/object.ts';
import { type Waiting, retry } from '../support/waiting.ts';

/** The files that control planes share, by their key in the Secret. A file that does not exist is empty. */
export type SharedFiles = Record<string, string>;

export const CERTS_SECRET = systemObject('v1', 'Secret', 'kubeadm-certs');

export const certsAccess = (): ApiObject[] => readAccess('kubeadm:kubeadm-certs', CERTS_SECRET, [BOOTSTRAPPERS]);

/** A key that is kept lies with the keys that it opens, so a backup, a restore and a reset treat it as they do those. */
export const certificateKeyPath = ({ certificatesDir }: Cluster): string => `${certificatesDir}/kubeadm-certs.key`;

export const readKeptKey = async (from: Reader, cluster: Cluster): Promise<string | undefined> =>
  /^[\da-f]{64}$/im.exec((await from.read(certificateKeyPath(cluster))) ?? '')?.[0];

export async function readShared(from: Reader, cluster: Cluster): Promise<SharedFiles> {
  const files: SharedFiles = {};
  for (const [name, path] of Object.entries(sharedPaths(cluster)))
    files[name] = (path && (await from.read(path))) ?? '';
  for (const [name, path] of Object.entries(moreSharedPaths(cluster))) {
    const text = path && (await from.read(path));
    // An encryption config of the user's reaches control planes in the user's way.
    if (text && (name !== SHARED_ENCRYPTION || hasOwnKeys(text))) files[name] = text;
  }
  return files;
}

const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const UPLOAD_AGAIN =
  "On a control plane, run 'nodeboot init phase upload-certs --upload-certs', and join with the key that it prints.";

export const generateCertificateKey = (): string => randomBytes(32).toString('hex');

const LIFETIME_MS = 2 * 3_600_000;
// Whoever uploads is about to join, and counts on some time for that.
const RENEWS_BELOW_MS = LIFETIME_MS / 2;

/** What the cluster has of an upload. */
export interface Upload {
  /** It holds these very files, under this key. */
  isSame: boolean;
  /** It is there, and this key does not open it. */
  isForeign: boolean;
  /** The token whose end deletes it, unless that is about to happen. */
  timer?: BootstrapToken;
  /** It has less than half of its time left. */
  isEnding: boolean;
}

export async function readUpload(api: Api, files: SharedFiles, key: string, signal: AbortSignal): Promise<Upload> {
  const secret = await find<ApiObject>(api, objectPath(CERTS_SECRET), signal);
  const owner = digString(listAt(secret?.metadata, 'ownerReferences')[0], 'name');
  const timer = owner ? tokenOf((await find<Fields>(api, tokenPath(owner.slice(-6)), signal)) ?? {}) : undefined;
  // A token that is good for anything must not be prolonged.
  const leftMs = timer?.usages.length === 0 ? Date.parse(timer.expires ?? '') - Date.now() : 0;
  const holds = ([name, text]: [string, string]): boolean => decrypt(digString(secret, 'data', name), key) === text;
  return {
    isSame: !!secret && Object.entries(files).every(holds),
    isForeign: decrypt(digString(secret, 'data', 'ca.crt'), key) === undefined,
    timer: leftMs > 60_000 ? timer : undefined,
    isEnding: !(leftMs > RENEWS_BELOW_MS),
  };
}

/** Stores the files encrypted, unless they are, and gives the changes. The cluster deletes them after two hours. */
export async function uploadCerts(api: Api, files: SharedFiles, key: string, waiting: Waiting): Promise<Change[]> {
  const { isSame, isEnding, timer: present } = await retry(waiting, () => readUpload(api, files, key, waiting.signal));
  if (isSame && !isEnding) return [];
  // Only tokens expire, so the Secret is owned by one that is good for nothing else.
  const description = 'Deletes the kubeadm-certs Secret when it expires';
  const token = newToken({ token: present?.token, description, ttlMs: LIFETIME_MS, usages: [], groups: [] });
  const timer = await applyObject(api, tokenSecret(token), waiting);
  const { name, uid } = timer.object.metadata;
  const owner = { apiVersion: 'v1', kind: 'Secret', name, uid, controller: true, blockOwnerDeletion: true };
  const secret = {
    ...CERTS_SECRET,
    metadata: { ...CERTS_SECRET.metadata, ownerReferences: [owner] },
    data: Object.fromEntries(Object.entries(files).map(([file, text]) => [file, text && encrypt(text, key)])),
  };
  const applied = [timer, ...(isSame && present ? [] : [await applyObject(api, secret, waiting)])];
  return applied.flatMap(({ action, object }) => (action ? { action, target: objectName(object) } : []));
}

export async function downloadCerts(api: Api, key: string, waiting: Waiting): Promise<SharedFiles> {
  try {
    const { data = {} } = await retry(waiting, () =>
      api.call<{ data?: Record<string, string | null> }>('GET', objectPath(CERTS_SECRET), { signal: waiting.signal }),
    );
    return Object.fromEntries(Object.entries(data).map(([file, value]) => [file, decrypt(value, key) ?? refuseKey()]));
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

/** Undefined if the key does not open it. */
function decrypt(value: string | null | undefined, key: string): string | undefined {
  if (!value) return '';
  const bytes = Buffer.from(value, 'base64');
  try {
    const cipher = createDecipheriv('aes-256-gcm', Buffer.from(key, 'hex'), bytes.subarray(0, NONCE_BYTES), {
      authTagLength: TAG_BYTES,
    });
    cipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]).toString();
  } catch {
    return undefined;
  }
}

function refuseKey(): never {
  const message = 'The certificate key does not open the uploaded certificates; each upload has a key of its own';
  throw new NodebootError('CERTIFICATE_KEY_REFUSED', message, UPLOAD_AGAIN);
}
