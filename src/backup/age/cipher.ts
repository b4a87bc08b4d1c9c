// The format of age-encryption.org/v1. The library makes and opens the header. The payload goes through Node's own
// cipher, which is ten times as fast as the library's.
import { createCipheriv, createDecipheriv, hkdfSync } from 'node:crypto';
import { Decrypter, Encrypter, Stanza } from 'age-encryption';
import { collectAfter } from '../../support/garbage.ts';
import { headerOf } from './header.ts';

const CIPHER = 'chacha20-poly1305';
const CHUNK_BYTES = 2 ** 16;
const TAG_BYTES = 16;
const SALT_BYTES = 16;

/** `note` are the words of one more stanza in the header, which anyone can read and age passes over. */
export async function* encrypt(
  parts: AsyncIterable<Buffer>,
  recipients: string[],
  note: string[],
): AsyncIterable<Buffer> {
  const encrypter = new Encrypter();
  for (const recipient of recipients) encrypter.addRecipient(recipient);
  let fileKey!: Uint8Array;
  encrypter.addRecipient({ wrapFileKey: (key) => ((fileKey = key), [new Stanza(note, new Uint8Array())]) });
  // An empty file is the header, the payload's salt, and the tag of one empty chunk.
  const start = Buffer.from(await encrypter.encrypt('')).subarray(0, -TAG_BYTES);
  const key = payloadKey(fileKey, start.subarray(-SALT_BYTES));
  yield start;
  for await (const { chunk, nonce } of chunksOf(parts, CHUNK_BYTES)) {
    const cipher = createCipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
    yield Buffer.concat([cipher.update(chunk), cipher.final(), cipher.getAuthTag()]);
  }
}

/**
 * `head` is the beginning of `whole`. It yields only what is authentic, and throws `locked` if no identity fits, or
 * `damaged` where the file is cut off or altered.
 */
export async function* decrypt(
  head: Buffer,
  whole: AsyncIterable<Buffer>,
  identities: string[],
  errors: Record<'locked' | 'damaged', () => Error>,
): AsyncIterable<Buffer> {
  const header = headerOf(head);
  if (!header || head.length < header.length + SALT_BYTES) throw errors.damaged();
  const decrypter = new Decrypter();
  for (const identity of identities) decrypter.addIdentity(identity);
  const fileKey = await decrypter.decryptHeader(header).catch(({ message }: Error) => {
    throw message.startsWith('no identity matched') ? errors.locked() : errors.damaged();
  });
  const start = header.length + SALT_BYTES;
  const key = payloadKey(fileKey, head.subarray(header.length, start));
  for await (const { chunk, nonce } of chunksOf(whole, CHUNK_BYTES + TAG_BYTES, start)) {
    let plain;
    try {
      const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
      plain = decipher.setAuthTag(chunk.subarray(-TAG_BYTES)).update(chunk.subarray(0, -TAG_BYTES));
      decipher.final();
    } catch {
      throw errors.damaged();
    }
    yield plain;
  }
}

const payloadKey = (fileKey: Uint8Array, salt: Buffer): Buffer =>
  Buffer.from(hkdfSync('sha256', fileKey, salt, 'payload', 32));

/** A nonce has its chunk's number, and marks the last chunk. Each chunk overwrites the one before it. */
async function* chunksOf(
  parts: AsyncIterable<Buffer>,
  size: number,
  skip = 0,
): AsyncIterable<{ chunk: Buffer; nonce: Buffer }> {
  const buffer = Buffer.alloc(size);
  let filled = 0;
  let count = 0;
  const take = (isLast: boolean): { chunk: Buffer; nonce: Buffer } => {
    const chunk = buffer.subarray(0, filled);
    const nonce = Buffer.alloc(12);
    nonce.writeUIntBE(count++, 5, 6);
    nonce[11] = Number(isLast);
    collectAfter(filled);
    filled = 0;
    return { chunk, nonce };
  };
  for await (const part of parts) {
    for (let at = skip; at < part.length;) {
      if (filled === size) yield take(false);
      const copied = part.copy(buffer, filled, at);
      at += copied;
      filled += copied;
    }
    skip = Math.max(0, skip - part.length);
  }
  yield take(true);
}
