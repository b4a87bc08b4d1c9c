import { checkPrimeSync } from 'node:crypto';
import test from 'ava';
import { generateRsaKey } from '../../src/pki/rsa.ts';

test('the numbers of a key agree with each other', async (t) => {
  for (const bits of [2048, 2048, 3072]) {
    const key = await generateRsaKey(bits);
    t.deepEqual(key.asymmetricKeyDetails, { modulusLength: bits, publicExponent: 65_537n });
    const jwk = key.export({ format: 'jwk' });
    const [n, e, d, p, q, dp, dq, qi] = ['n', 'e', 'd', 'p', 'q', 'dp', 'dq', 'qi'].map((name) =>
      BigInt(`0x${Buffer.from(jwk[name], 'base64url').toString('hex')}`),
    );
    t.true(checkPrimeSync(p) && checkPrimeSync(q) && p !== q && n === p * q);
    t.deepEqual(
      [(e * d) % (p - 1n), (e * d) % (q - 1n), (e * dp) % (p - 1n), (e * dq) % (q - 1n), (q * qi) % p],
      [1n, 1n, 1n, 1n, 1n],
    );
  }
});
