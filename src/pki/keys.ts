import { generateKeyPair } from 'node:crypto';
import { promisify } from 'node:util';
import { inBackground } from '../support/waiting.ts';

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

/** Starts making `count` keys, `width` at a time. Gives a `generateKey` that hands them out as they are finished. */
export function stockKeys(algorithm: KeyAlgorithm, count: number, width: number): typeof generateKey {
  const deliveries: ((key: Promise<string>) => void)[] = [];
  const stock = Array.from({ length: count }, () =>
    inBackground(new Promise<string>((deliver) => deliveries.push(deliver))),
  );
  let begun = 0;
  const work = async (): Promise<void> => {
    while (begun++ < count) {
      const key = generateKey(algorithm);
      await key.catch(() => {});
      deliveries.shift()?.(key);
    }
  };
  for (let worker = 0; worker < width; worker++) void work();
  return (wanted) => (wanted === algorithm ? stock.shift() : undefined) ?? generateKey(wanted);
}
