import { createPrivateKey } from 'node:crypto';
import test from 'ava';
import { orderKey, stockKeys } from '../../src/pki/keys.ts';

test('keys come in the order of asking, each of the kind asked for, and none twice', async (t) => {
  stockKeys('RSA-2048', 2);
  const arrivals = [];
  const order = (index) => orderKey('RSA-2048', 2).then((key) => (arrivals.push(index), key));
  const keys = await Promise.all([...[0, 1, 2, 3, 4].map(order), orderKey('ECDSA-P256', 2)]);
  t.deepEqual(arrivals, [0, 1, 2, 3, 4]);
  t.is(new Set(keys).size, 6);
  t.is(keys.map((key) => createPrivateKey(key).asymmetricKeyType).join(), 'rsa,rsa,rsa,rsa,rsa,ec');
});
