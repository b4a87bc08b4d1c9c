// Random sequences of commands over fake hosts. docs/contributing.md says what they assert, and how to add a command.
import test from 'ava';
import { checkSeed, checkSequence } from './sequence.js';

// Each comment names what that seed meets. Check that it still does after a change of the actions or their weights.
const RUNS = [
  // A rollback of the encryption, and both missing mounts.
  { size: 1, seed: 4, length: 13 },
  // A reset of the only control plane, and a restore that is killed.
  { size: 1, seed: 5, length: 6 },
  // A second cluster's backups, a rollback after a restore, and a change that fails after it has encrypted.
  { size: 1, seed: 9, length: 12 },
  // A repair, a reboot and an undo.
  { size: 1, seed: 13, length: 7 },
  // A removal, and an init behind the endpoint of a cluster that lives.
  { size: 3, seed: 7, length: 7 },
  // A backup on a member that is cut off, and renewals while a member is down.
  { size: 3, seed: 8, length: 5 },
  // A renewal during a rollout that restarts etcd.
  { size: 3, seed: 22, length: 1 },
];

const { MODEL_SEQUENCE } = process.env;
if (MODEL_SEQUENCE) test('the given sequence', (t) => checkSequence(t, MODEL_SEQUENCE));
else for (const run of RUNS) test.serial(`a cluster of ${run.size}, seed ${run.seed}`, (t) => checkSeed(t, run));
