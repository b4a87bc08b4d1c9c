// A snapshot of etcd, and a backup, end with the SHA-256 of all that comes before.
import { createHash } from 'node:crypto';
import { collectAfter } from './garbage.ts';

export const HASH_BYTES = 32;

export async function* withHash(parts: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  for await (const part of parts) yield (hash.update(part), part);
  yield hash.digest();
}

/** Yields all but the hash, and then returns that. If the two do not agree, it throws the `mismatch`. */
export async function* withoutHash(
  parts: AsyncIterable<Buffer>,
  mismatch: () => Error,
): AsyncGenerator<Buffer, Buffer> {
  const hash = createHash('sha256');
  let tail: Buffer = Buffer.alloc(0);
  for await (const part of parts) {
    const [before, last] = part.length < HASH_BYTES ? [[], Buffer.concat([tail, part])] : [[tail], part];
    tail = last.subarray(-HASH_BYTES);
    for (const piece of [...before, last.subarray(0, -HASH_BYTES)])
      if (piece.length > 0) yield (hash.update(piece), piece);
    collectAfter(part.length);
  }
  if (!hash.digest().equals(tail)) throw mismatch();
  return tail;
}
