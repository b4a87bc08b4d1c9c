import { invalidConfig } from './problems.ts';

export const MAX_CONFIG_BYTES = 1024 * 1024;

/** The text of a file as editors save it: UTF-8 or UTF-16, with or without a BOM, and with any line ending. */
export function decodeText(name: string, bytes: Buffer): string {
  if (bytes.length > MAX_CONFIG_BYTES) {
    throw invalidConfig([`${name}: larger than the limit of 1 MiB`], 'Check that this is the right file.');
  }
  const [first, second] = bytes;
  const bigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  const littleEndian = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  const pairs = Buffer.from(bytes.subarray(0, bytes.length & ~1));
  const text = bigEndian || littleEndian ? (bigEndian ? pairs.swap16() : pairs).toString('utf16le') : bytes.toString();
  // Files that were joined with `cat` each bring their own BOM.
  return text.replaceAll(/\r\n?/g, '\n').replaceAll(/^\uFEFF+/gm, '');
}
