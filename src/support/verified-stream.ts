import { createHash } from 'node:crypto';
import { NodebootError } from './errors.ts';

export interface Expected {
  /** The file, for a message. */
  name: string;
  sha256: string;
  /** Who says so. */
  source: string;
}

/** Passes bytes on, and fails after the last one unless they have the checksum. */
export async function* verified(parts: AsyncIterable<Buffer>, expected: Expected): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  for await (const part of parts) {
    hash.update(part);
    yield part;
  }
  requireChecksum(hash.digest('hex'), expected);
}

export function requireChecksum(found: string, { name, sha256, source }: Expected): void {
  if (found === sha256) return;
  throw new NodebootError(
    'CHECKSUM_MISMATCH',
    `${name} has the SHA-256 checksum ${found}, and ${source} says ${sha256}`,
    'The file is damaged or has been replaced, and was not used. Get it again from its source.',
  );
}

/**
 * Lets `read` take what it needs of a verified stream, and then takes the rest, so that the checksum has the last word.
 * A file that `read` cannot make sense of is most often a damaged one, and is then reported as that.
 */
export async function readToEnd(
  stream: AsyncGenerator<Buffer>,
  read: (parts: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  // A stream fails only once, and perhaps to a reader that has given up by then.
  let last: Promise<unknown> = Promise.resolve();
  const next = (): Promise<IteratorResult<Buffer>> => (last = last.then(() => stream.next())) as never;
  // Without `return`, a reader that stops does not end the stream.
  const parts = { [Symbol.asyncIterator]: () => ({ next }) };
  try {
    await read(parts);
    await discard(parts);
  } catch (error) {
    if (error instanceof Malformed) await discard(parts);
    throw error;
  } finally {
    stream.return(undefined).catch(() => {});
  }
}

/** Reads a stream to its end, for the checks that it makes. */
export async function discard(stream: AsyncIterable<unknown>): Promise<void> {
  const items = stream[Symbol.asyncIterator]();
  while (!(await items.next()).done);
}

/** A file that is not of the format that it should be. */
export class Malformed extends NodebootError {}

/** From `sha256sum`'s lines, with or without a signature around them, or from a file that holds the digits alone. */
export function findChecksum(text: string, file: string): string | undefined {
  const lines = [...text.matchAll(/^\uFEFF?([\da-f]{64})(?:[ \t]+\*?(?:\S*\/)?(\S+))?[ \t\r]*$/gim)];
  return lines.find(([, , name = file]) => name === file)?.[1]?.toLowerCase();
}
