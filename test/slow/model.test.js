// On fake machines: it needs no lab. MODEL_SEEDS=200-299 tries other seeds.
import test from 'ava';
import { checkSeed } from '../model/sequence.js';
import { ACTIONS } from '../model/actions/actions.js';

const [first, last = first] = (process.env.MODEL_SEEDS ?? '100-115').split('-').map(Number);
const succeeded = new Set();

for (let seed = first; seed <= last; seed++)
  for (const size of [1, 3])
    test.serial(`a cluster of ${size}, seed ${seed}`, async (t) => {
      const { steps, endings } = await checkSeed(t, { size, seed, length: size === 1 ? 25 : 15 });
      for (const [at, step] of steps.entries()) if (/^(ok|$)/.test(endings[at])) succeeded.add(step.split(' ')[1]);
    });

// A command that is always refused keeps every invariant.
if (!process.env.MODEL_SEEDS)
  test.serial('each action has succeeded in some sequence', (t) =>
    t.deepEqual([...succeeded].sort(), Object.keys(ACTIONS).sort()),
  );
