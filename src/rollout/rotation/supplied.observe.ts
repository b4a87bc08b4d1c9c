import { createPrivateKey } from 'node:crypto';
import { resolve } from 'node:path';
import { readAuthority } from '../../certs/credential.ts';
import type { Run } from '../../engine/run.ts';
import { AUTHORITIES, isNotYetValid, isSignedBy, unusable } from '../../pki/cluster-pki.ts';
import { parseCertificates } from '../../pki/inspect.ts';

const HINT = "It takes a folder as 'nodeboot certs ca --out' writes one. A CA that the folder lacks is made.";

/** The user's new CAs, by their files' names below the folder. */
export async function readSuppliedCas({ host: { files } }: Run, folder: string): Promise<Record<string, string>> {
  const found: Record<string, string> = {};
  for (const { file } of Object.values(AUTHORITIES)) {
    const stem = resolve(folder, file);
    const { certificate, key } = await readAuthority(stem, files).catch((error: Error) =>
      Promise.reject(unusable(error.message, HINT)),
    );
    if (!certificate && !key && file !== 'ca') continue;
    if (!certificate || !key) throw unusable(`${stem}.${certificate ? 'key' : 'crt'} does not exist`, HINT);
    const chain = parseCertificates(certificate);
    if (!['rsa', 'ec'].includes(chain[0]!.publicKey.asymmetricKeyType ?? ''))
      throw unusable(`${stem}.key is neither an RSA nor an ECDSA key`, HINT);
    if (chain.some(isNotYetValid))
      throw unusable(`${stem}.crt is not valid yet`, 'Check the clock of the machine that made it.');
    // Whatever else the file holds, such as a key, must not reach the nodes.
    Object.assign(found, {
      [`${file}.crt`]: chain.join(''),
      [`${file}.key`]: createPrivateKey(key).export({ type: 'pkcs8', format: 'pem' }),
    });
  }
  return found;
}

export function refuseVouching(supplied: string, present: string, folder: string): void {
  if (!isSignedBy(present, supplied)) return;
  const hint = 'Leave the old CA, and any root above it, out of that file.';
  throw unusable(`${folder}/ca.crt vouches for the old CA, which would go on working`, hint);
}
