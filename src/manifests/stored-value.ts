// Which key an object in etcd is stored under. No more than its first bytes are ever decrypted.
import { createDecipheriv } from 'node:crypto';
import { xsalsa20 } from '@noble/ciphers/salsa.js';
import { IDENTITY, type Key, keyName } from './encryption.ts';

const PREFIX = /^k8s:enc:([^:]+):v\d+:([^:]+):/;
// An object as protobuf, or as JSON.
const OBJECT = /^(k8s\0|\{"(kind|apiV))/;

/** The name of the key that a value says it is stored under. */
export function keyNameOfValue(value: Buffer): string {
  const [, provider, name] = PREFIX.exec(value.toString('latin1', 0, 512)) ?? [];
  return provider ? keyName(provider, name) : IDENTITY.name;
}

/** Whether the key has the name and the bytes that the value needs. A plugin's key is known by its name alone. */
export function opens({ name, provider, secret }: Key, value: Buffer): boolean {
  if (name !== keyNameOfValue(value)) return false;
  const decrypt = FIRST_BYTES[provider];
  if (!decrypt) return true;
  const data = value.subarray(PREFIX.exec(value.toString('latin1', 0, 512))![0].length);
  try {
    return OBJECT.test(decrypt(Buffer.from(secret ?? '', 'base64'), data).toString('latin1'));
  } catch {
    // A key of a length that the cipher does not take.
    return false;
  }
}

/** Each value begins with its nonce. A secretbox then has a tag, whose key is the first half of the stream's block. */
const FIRST_BYTES: Record<string, ((key: Buffer, data: Buffer) => Buffer) | undefined> = {
  aescbc: (key, data) =>
    createDecipheriv(`aes-${key.length * 8}-cbc`, key, data.subarray(0, 16))
      .setAutoPadding(false)
      .update(data.subarray(16, 32)),
  aesgcm: (key, data) =>
    createDecipheriv(`aes-${key.length * 8}-gcm`, key, data.subarray(0, 12)).update(data.subarray(12, 28)),
  secretbox(key, data) {
    const stream = xsalsa20(key, data.subarray(0, 24), Buffer.alloc(64)).subarray(32);
    return Buffer.from(data.subarray(40, 56).map((byte, index) => byte ^ stream[index]!));
  },
};
