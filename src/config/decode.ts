import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { invalidConfig } from './problems.ts';

export const MAX_CONFIG_BYTES = 1024 * 1024;

/** UTF-8, or UTF-16 with a BOM. An invalid byte becomes U+FFFD, which the parsers refuse outside a comment. */
export function decodeText(name: string, bytes: Buffer, limit = MAX_CONFIG_BYTES): string {
  if (bytes.length > limit) {
    throw invalidConfig(
      [`${name}: larger than the limit of ${limit / 2 ** 20} MiB`],
      'Check that this is the right file.',
    );
  }
  const text = legacyHookDecode(bytes);
  if (text.includes('\0')) {
    throw invalidConfig([`${name}: holds zero bytes: not text, or UTF-16 without a BOM`], 'Save the file as UTF-8.');
  }
  // Files that were joined with `cat` each bring their own BOM.
  return text.replaceAll(/\r\n?/g, '\n').replaceAll(/^\uFEFF+/gm, '');
}
