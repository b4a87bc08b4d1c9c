import { generateKeyPair } from 'node:crypto';
import { promisify } from 'node:util';

/** kubeadm's names for the kinds of key. */
export type KeyAlgorithm = 'RSA-2048' | 'RSA-3072' | 'RSA-4096' | 'ECDSA-P256' | 'ECDSA-P384';

const generate = promisify(generateKeyPair);

/** A new private key in the PEM form that Kubernetes writes. It is made off the main thread, so calls can overlap. */
export async function generateKey(algorithm: KeyAlgorithm): Promise<string> {
  const size = Number(/\d+$/.exec(algorithm)?.[0]);
  const isRsa = algorithm.startsWith('RSA');
  const { privateKey } = isRsa
    ? await generate('rsa', { modulusLength: size })
    : await generate('ec', { namedCurve: `P-${size}` });
  return privateKey.export({ type: isRsa ? 'pkcs1' : 'sec1', format: 'pem' }).toString();
}
