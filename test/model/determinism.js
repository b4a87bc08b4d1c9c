// The fake clock orders all that waits for time. This orders what waits for Node.js's thread pool, so that a sequence
// takes the same course on every run. Import it before any file of src/, which keeps the functions that it finds.
import crypto from 'node:crypto';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { promisify } from 'node:util';
import { pass, skip, useFakeClock } from '../helpers/fake-clock.js';

const DAY_MS = 86_400_000;

/** Lets real work end on the fake clock, in the order in which it began. */
export const inOrder =
  (work) =>
  async (...args) => {
    const [done] = await Promise.allSettled([work(...args), pass(1)]);
    if (done.status === 'rejected') throw done.reason;
    return done.value;
  };

/** Begins a sequence at midnight, with the same jitter as every other. */
export function startAfresh() {
  useFakeClock();
  skip(DAY_MS - (Date.now() % DAY_MS));
  let state = 1;
  Math.random = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}

const atOnce = (work) => Object.assign(() => {}, { [promisify.custom]: async (...args) => work(...args) });
crypto.generateKeyPair = atOnce(crypto.generateKeyPairSync);
fs.fsync = (descriptor, done) => done(null);

const { subtle } = crypto.webcrypto;
for (const name of ['digest', 'sign', 'verify']) subtle[name] = inOrder(subtle[name].bind(subtle));

// Parsing the same few keys again would take a tenth of the time.
const [parseKey, keys] = [crypto.createPrivateKey, new Map()];
crypto.createPrivateKey = (key) =>
  typeof key === 'string' ? (keys.get(key) ?? keys.set(key, parseKey(key)).get(key)) : parseKey(key);

syncBuiltinESMExports();
