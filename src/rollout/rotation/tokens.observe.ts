// The tokens of service accounts, and which key has signed them.
import { createHash, createPublicKey } from 'node:crypto';
import type { Run } from '../../engine/run.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { filesBelow } from '../../host/files-below.ts';
import { effectiveSetting } from '../../kubelet/configuration.render.ts';
import { digString, parseJson } from '../../support/data.ts';
import { KUBELET_FOLDER } from '../../support/paths.ts';

const partOf = (token: string, index: number): unknown =>
  parseJson(Buffer.from(token.split('.', 2)[index] ?? '', 'base64url').toString());

/** A token's header names its key by the hash of the public half. */
export const isSignedWith = (token: string, publicKey: string): boolean =>
  digString(partOf(token, 0), 'kid') ===
  createHash('sha256')
    .update(createPublicKey(publicKey).export({ type: 'spki', format: 'der' }))
    .digest('base64url');

/** The pods on this host that have a token from another key in a volume, as NAMESPACE/NAME. */
export async function podsWithOtherTokens(
  { host: { target } }: Run,
  { flags, config }: Subject,
  publicKey: string,
): Promise<string[]> {
  const root = `${String(effectiveSetting('root-dir', flags, config) ?? KUBELET_FOLDER)}/pods`;
  const pods = new Set<string>();
  for (const uid of await target.list(root)) {
    const volumes = `${root}/${uid}/volumes/kubernetes.io~projected`;
    for (const volume of await target.list(volumes))
      for (const path of await filesBelow(target, `${volumes}/${volume}/..data`)) {
        const token = (await target.read(path)) ?? '';
        const claim = (...field: string[]): string | undefined =>
          digString(partOf(token, 1), 'kubernetes.io', ...field);
        if (claim('pod', 'uid') && !isSignedWith(token, publicKey))
          pods.add(`${claim('namespace')}/${claim('pod', 'name')}`);
      }
  }
  return [...pods];
}
