import { type KeyObject, createPrivateKey, generatePrime } from 'node:crypto';

const E = 65_537n;

/**
 * An RSA key from two of OpenSSL's random probable primes, under the conditions of FIPS 186-5, A.1.3. OpenSSL 3's own
 * generator also searches for auxiliary primes, which keys of 2048 bits and more do not need, and takes twice as long.
 */
export async function generateRsaKey(bits: number): Promise<KeyObject> {
  const half = BigInt(bits / 2);
  for (;;) {
    const [p, q] = await Promise.all([randomPrime(bits / 2), randomPrime(bits / 2)]);
    const isLarge = (prime: bigint): boolean => prime * prime > 1n << BigInt(bits - 1);
    const areApart = (p - q) ** 2n > 1n << (2n * (half - 100n));
    if (!areApart || ![p, q].every((prime) => isLarge(prime) && prime % E !== 1n)) continue;
    const d = inverse(E, ((p - 1n) * (q - 1n)) / euclid(p - 1n, q - 1n).gcd);
    if (d <= 1n << half) continue;
    const numbers = { n: p * q, e: E, d, p, q, dp: d % (p - 1n), dq: d % (q - 1n), qi: inverse(q, p) };
    const fields = Object.entries(numbers).map(([name, value]) => [name, toBase64Url(value)] as const);
    return createPrivateKey({ format: 'jwk', key: { kty: 'RSA', ...Object.fromEntries(fields) } });
  }
}

const randomPrime = (bits: number): Promise<bigint> =>
  new Promise((resolve, reject) =>
    generatePrime(bits, { bigint: true }, (error, prime) => (error ? reject(error) : resolve(prime))),
  );

/** The greatest common divisor, and the `x` for which a * x leaves it modulo b. */
function euclid(a: bigint, b: bigint): { gcd: bigint; x: bigint } {
  let [gcd, rest, x, next] = [a, b, 1n, 0n];
  while (rest !== 0n) [gcd, rest, x, next] = [rest, gcd % rest, next, x - (gcd / rest) * next];
  return { gcd, x };
}

const inverse = (value: bigint, modulus: bigint): bigint => (euclid(value, modulus).x + modulus) % modulus;

function toBase64Url(value: bigint): string {
  const hex = value.toString(16);
  return Buffer.from(hex.length % 2 === 0 ? hex : `0${hex}`, 'hex').toString('base64url');
}
