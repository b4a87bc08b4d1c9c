// No message here quotes a key: what is given as a public one may be a secret.
import { bech32 } from '@scure/base';
import { list, refine, text } from '../../config/schemas/basics.ts';
import { BadValue, refuseIf } from '../../config/values.ts';

const MAX_RECIPIENTS = 20;

/** The bytes of each kind of key, by its prefix: X25519, and the post-quantum hybrid of age 1.3. */
const PUBLIC_KEYS: Record<string, number> = { age: 32, age1pq: 1216 };
const SECRET_KEYS: Record<string, number> = { 'age-secret-key-': 32, 'age-secret-key-pq-': 32 };

function isKey(key: string, kinds: Record<string, number>): boolean {
  const decoded = bech32.decodeUnsafe(key, false);
  return !!decoded && (bech32.fromWordsUnsafe(decoded.words)?.length ?? 0) === kinds[decoded.prefix];
}

export const isSecretKey = (key: string): boolean => isKey(key, SECRET_KEYS);

/** An empty list is refused, since a script's unset variable must not turn encryption off. */
export const recipientsSchema = refine(list(text(readRecipient)), (keys) => {
  const isValid = keys.length > 0 && keys.length <= MAX_RECIPIENTS;
  refuseIf(isValid ? undefined : `expected 1 to ${MAX_RECIPIENTS} age public keys; found ${keys.length}`);
  return [...new Set(keys)];
});

function readRecipient(given: string): string {
  const key = given.trim().toLowerCase();
  if (isKey(key, PUBLIC_KEYS)) return key;
  throw new BadValue(`expected an age public key, which 'age-keygen -y FILE' prints; found ${describe(key)}`);
}

function describe(key: string): string {
  if (key.includes('age-secret-key-')) return 'a secret key, which should stay off this host';
  if (/^ssh-|^age1\w+1/.test(key)) return 'a key of SSH or of a plugin, which nodeboot does not take';
  if (key.startsWith('age1')) return 'one that is cut off or mistyped';
  return key ? 'text that does not begin with age1' : 'nothing';
}
