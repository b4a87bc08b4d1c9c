// What can be seen of an age file without a key.

/** Room for the header of a file with the most recipients that nodeboot takes, each of them post-quantum. */
export const HEAD_BYTES = 2 ** 16;

const FIRST_LINE = 'age-encryption.org/v1\n';

export const isEncrypted = (head: Buffer): boolean => head.toString('latin1', 0, FIRST_LINE.length) === FIRST_LINE;

/** Up to the end of the line with its MAC. */
export function headerOf(head: Buffer): Buffer | undefined {
  const mac = /\n--- \S+\n/.exec(head.toString('latin1'));
  return mac ? head.subarray(0, mac.index + mac[0].length) : undefined;
}

/** The one argument of the stanza of this type. */
export const noteOf = (head: Buffer, type: string): string | undefined =>
  new RegExp(`^-> ${type} (\\S+)$`, 'm').exec(headerOf(head)?.toString('latin1') ?? '')?.[1];
