import { type KeyObject, createPrivateKey } from 'node:crypto';
import { GeneralEncrypt, type GeneralJWE, generalDecrypt } from 'jose';
import type { Fields } from '../support/data.ts';

/** A JWE that the private key of any one recipient opens. */
export async function sealText(text: string, recipients: KeyObject[]): Promise<Fields> {
  const encryption = new GeneralEncrypt(Buffer.from(text)).setProtectedHeader({ enc: 'A256GCM' });
  for (const key of recipients)
    encryption
      .addRecipient(key)
      .setUnprotectedHeader({ alg: key.asymmetricKeyType === 'rsa' ? 'RSA-OAEP-256' : 'ECDH-ES+A256KW' });
  return { ...(await encryption.encrypt()) };
}

/** Undefined if the key, in PEM, does not open it. */
export async function openSealed(sealed: Fields, key: string): Promise<string | undefined> {
  try {
    return Buffer.from(
      (await generalDecrypt(sealed as unknown as GeneralJWE, createPrivateKey(key))).plaintext,
    ).toString();
  } catch {
    return undefined;
  }
}
