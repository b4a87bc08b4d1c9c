// Node.js has no XSalsa20, which is the cipher of the API server's provider secretbox. This is enough to recognize a key.

/** The first 64 bytes of the stream for a key of 32 bytes and a nonce of 24. */
export function xsalsa20Block(key: Buffer, nonce: Buffer): Buffer {
  if (key.length !== 32) throw new RangeError('The key is not of 32 bytes');
  const mixed = rounds(stateOf(wordsOf(key), wordsOf(nonce.subarray(0, 16))));
  const subkey = [0, 5, 10, 15, 6, 7, 8, 9].map((index) => mixed[index]!);
  const state = stateOf(subkey, [...wordsOf(nonce.subarray(16)), 0, 0]);
  const block = Buffer.alloc(64);
  for (const [index, word] of rounds(state).entries()) block.writeInt32LE((word + state[index]!) | 0, index * 4);
  return block;
}

const wordsOf = (bytes: Buffer): number[] =>
  Array.from({ length: bytes.length / 4 }, (_, index) => bytes.readInt32LE(index * 4));

function stateOf(key: number[], input: number[]): number[] {
  const [a, b, c, d] = wordsOf(Buffer.from('expand 32-byte k')) as [number, number, number, number];
  return [a, ...key.slice(0, 4), b, ...input, c, ...key.slice(4), d];
}

// The four columns, and then the four rows, each from its word on the diagonal.
const QUARTERS = [
  [0, 4, 8, 12],
  [5, 9, 13, 1],
  [10, 14, 2, 6],
  [15, 3, 7, 11],
  [0, 1, 2, 3],
  [5, 6, 7, 4],
  [10, 11, 8, 9],
  [15, 12, 13, 14],
];

function rounds(state: number[]): number[] {
  const words = [...state];
  for (let double = 0; double < 10; double++)
    for (const quarter of QUARTERS)
      for (const [step, bits] of [7, 9, 13, 18].entries()) {
        const at = (offset: number): number => quarter[(step + offset) % 4]!;
        const sum = (words[at(0)]! + words[at(3)]!) | 0;
        words[at(1)]! ^= (sum << bits) | (sum >>> (32 - bits));
      }
  return words;
}
