// Random sequences of commands over fake hosts. docs/contributing.md says what they assert, and how to add a command.
import test from 'ava';
import { checkSeed, checkSequence } from './sequence.js';

// Between them, these seeds meet missing mounts, encryption, restores, resets and a member that is down.
const RUNS = [
  ...[4, 5, 9, 13].map((seed) => ({ size: 1, seed, length: 14 })),
  ...[2, 7, 8].map((seed) => ({ size: 3, seed, length: 8 })),
];

const { MODEL_SEQUENCE } = process.env;
if (MODEL_SEQUENCE) test('the given sequence', (t) => checkSequence(t, MODEL_SEQUENCE));
else for (const run of RUNS) test.serial(`a cluster of ${run.size}, seed ${run.seed}`, (t) => checkSeed(t, run));
