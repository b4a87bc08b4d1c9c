// A seeded sample of the changes of each command. test/slow/every-change.test.js tries them all.
import test from 'ava';
import fc from 'fast-check';
import { CASES, checkChanges } from '../helpers/every-change.js';

const SEED = Number(process.env.SEED ?? 1);
const SAMPLES = 3;

for (const [index, item] of CASES.entries()) {
  // One from each third of the run, so that its end is tried as surely as its start.
  const choose = (count) =>
    fc
      .sample(fc.noBias(fc.nat(999)), { seed: SEED + index, numRuns: SAMPLES })
      .map((draw, part) => Math.floor(((part + draw / 1000) * count) / SAMPLES));
  test.serial(`${item.title} at some of its changes`, (t) => checkChanges(t, item, choose));
}
