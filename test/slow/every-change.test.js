// On fake machines: it needs no lab.
import test from 'ava';
import { CASES, checkChanges } from '../helpers/every-change.js';

for (const item of CASES)
  test.serial(`${item.title} at each of its changes`, (t) => checkChanges(t, item, (count) => Array(count).keys()));
