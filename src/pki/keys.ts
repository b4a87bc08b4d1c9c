import { generateKeyPair } from 'node:crypto';
import { promisify } from 'node:util';
import pLimit from 'p-limit';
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

/** A node's new private key and its signing request, in PEM. */
export interface NodeKey {
  key: string;
  csr: string;
}

/** Needs no cluster, so it can run while discovery does. */
export async function createNodeKey(nodeName: string): Promise<NodeKey> {
  const [key, { createCsr }] = await Promise.all([generateKey('ECDSA-P256'), import('./x509.ts')]);
  return { key, csr: await createCsr({ commonName: `system:node:${nodeName}`, organizations: ['system:nodes'] }, key) };
}

// Syncing a file needs one of Node.js's four pool threads too.
const MAX_THREADS = 3;

const threads = pLimit(1);
const requests: { algorithm: KeyAlgorithm; deliver: (key: Promise<string>) => void }[] = [];
const stock: { algorithm: KeyAlgorithm; key: Promise<string> }[] = [];

/** A new key. RSA keys are slow, so they are made on at most `cores` and handed out in the order of asking. */
export function orderKey(algorithm: KeyAlgorithm, cores: number): Promise<string> {
  const index = stock.findIndex((item) => item.algorithm === algorithm);
  return index >= 0 ? stock.splice(index, 1)[0]!.key : enqueue(algorithm, cores);
}

/** Begins keys that are sure to be ordered soon. */
export function stockKeys(algorithm: KeyAlgorithm, cores: number, count = MAX_THREADS): void {
  while (stock.length < count) stock.push({ algorithm, key: inBackground(enqueue(algorithm, cores)) });
}

function enqueue(algorithm: KeyAlgorithm, cores: number): Promise<string> {
  if (!algorithm.startsWith('RSA')) return generateKey(algorithm);
  threads.concurrency = Math.max(1, Math.min(cores, MAX_THREADS));
  const key = threads(generateKey, algorithm);
  // The time that a key takes varies widely, so whoever asked first gets the first that is done.
  const deliver = (): void => {
    const first = requests.findIndex((request) => request.algorithm === algorithm);
    requests.splice(first, 1)[0]!.deliver(key);
  };
  key.then(deliver, deliver);
  return new Promise((deliver) => requests.push({ algorithm, deliver }));
}
