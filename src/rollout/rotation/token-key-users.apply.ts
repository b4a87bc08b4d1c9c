// The cluster's objects that depend on the key of the service accounts.
import { createPublicKey } from 'node:crypto';
import { listSets, openSet, setObject } from '../../cluster/file-sets.ts';
import { type Api, allowStatus } from '../../kube/api.ts';
import { listAll } from '../../kube/follow.ts';
import { applyObject, deleteAt } from '../../kube/objects.apply.ts';
import type { ConfigMap } from '../../kube/objects.ts';
import { sealText } from '../../pki/sealing.ts';
import { checksumOf } from '../../support/checksum.ts';
import { allowCode } from '../../support/errors.ts';
import type { Waiting } from '../../support/waiting.ts';
import { isSignedWith } from './tokens.observe.ts';

const TOKEN_SECRETS = `/api/v1/secrets?fieldSelector=${encodeURIComponent('type=kubernetes.io/service-account-token')}`;

/** Those whose token is from another key, as NAMESPACE/NAME. */
export async function findTokenSecrets(api: Api, publicKey: string, signal: AbortSignal): Promise<string[]> {
  const isOld = ({ data }: ConfigMap): boolean => !!data?.token && !isSignedWith(atob(data.token), publicKey);
  const { items } = await listAll<ConfigMap>(api, TOKEN_SECRETS, isOld, signal);
  return items.map(({ metadata }) => `${metadata?.namespace}/${metadata?.name}`);
}

/** The controller manager gives a new token to a Secret that has none. One that is immutable keeps a token that stops working. */
export async function reissueToken(api: Api, name: string, signal: AbortSignal): Promise<void> {
  const path = `/api/v1/namespaces/${name.replace('/', '/secrets/')}`;
  await api.call('PATCH', path, { body: { data: { token: null } }, signal }).catch(allowStatus(404, 422));
}

/** Seals the files that rollouts have carried to the new key. */
export async function sealFilesAnew(waiting: Waiting, api: Api, formerKey: string, publicKey: string): Promise<void> {
  const sets = await listSets(api, waiting.signal);
  for (const { at, ...set } of sets) {
    const opened = await openSet(set, formerKey).catch(allowCode('PKI_UNUSABLE'));
    if (!opened) continue;
    const sealing = set.files.map(async (file, index) => ({
      ...file,
      sealed: await sealText(opened[index]!.content, [createPublicKey(publicKey)]),
    }));
    const object = setObject({ ...set, files: await Promise.all(sealing) }, `-${checksumOf(publicKey).slice(0, 8)}`);
    const isObject = (path: string): boolean => path.endsWith(`/${object.metadata.name}`);
    if (!sets.some((other) => isObject(other.at))) await applyObject(api, object, waiting);
    if (!isObject(at)) await deleteAt(api, at, waiting.signal);
  }
}
