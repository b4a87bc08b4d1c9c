// The model's alphabet. To add a command, export one more action from one of these files.
//
// An action has:
//   hosts(site)                 the hosts on which it is possible now
//   weight(site)                how likely it is now
//   words(site, host)           its variants, such as `encrypt=on`, each with a weight
//   prepare(site, host, words)  does what the operator does first, and gives the command, if there is one
//   changes                     about how many changes the command makes; with this, it is killed at times
//   stopsPods                   another action may run at the same time
//   runsBesideOthers            it may be that other action
//   reachesAllNodes, keepsNoHistory, goesBack   what it means for a later `rollback`
//
// A command has:
//   line                        what follows `nodeboot`; or `run()`, which gives a result with an `exitCode`
//   ended(result)               updates the model's account; there is no result after a kill
//   unmet(result)               after exit 0: a sentence for each thing that was asked for and is not so
//   mustFinish                  after a kill, the operator runs it again before anything else
import * as availability from './availability.js';
import * as changes from './changes.js';
import * as events from './events.js';
import * as membership from './membership.js';
import * as recovery from './recovery.js';
import * as rotation from './rotation.js';

export const ACTIONS = { ...membership, ...changes, ...recovery, ...availability, ...rotation, ...events };
