import { MAX_CONFIG_BYTES, decodeText } from '../../config/decode.ts';
import type { Files } from '../../host/files.ts';
import { NodebootError } from '../../support/errors.ts';
import { isSecretKey } from './keys.ts';

/** The secret keys in a file such as age-keygen writes. It is read once, so it may be a pipe. */
export async function readIdentities(files: Files, path: string): Promise<string[]> {
  const bytes = await files.readBytes(path, MAX_CONFIG_BYTES + 1);
  if (!bytes) throw new NodebootError('USAGE', `${path} does not exist`, "Name the file that 'age-keygen' wrote.");
  if (/^(age-encryption\.org|-----BEGIN AGE)/.test(bytes.toString('latin1', 0, 20)))
    throw invalid(`${path} is itself encrypted`, 'Give it through a pipe, as in --identity <(age -d FILE).');
  const keys = decodeText(path, bytes)
    .split('\n')
    .flatMap((line, index) =>
      (line.replace(/#.*/, '').match(/AGE-SECRET-KEY-[\w-]*/gi) ?? []).map((key) => {
        if (isSecretKey(key)) return key.toUpperCase();
        throw invalid(`${path}:${index + 1}: the key is cut off or mistyped`, 'Copy it again.');
      }),
    );
  if (keys.length > 0) return keys;
  throw invalid(
    `${path} has no line that begins with AGE-SECRET-KEY-`,
    "Name the file that 'age-keygen' wrote. With a key of SSH or of a plugin, run 'age -d' and pipe its output to nodeboot.",
  );
}

const invalid = (message: string, hint: string): Error => new NodebootError('CONFIG_INVALID', message, hint);
