// Sequences of the real commands on fake clusters of one and of three control planes, each with a worker. Commands are
// killed part-way, two run at once, daemons reconcile, disks fail to mount and machines are replaced, while a client reads
// and writes Secrets. The invariants are in data.js, quorum.js, backups.js and outcomes.js.
//
//   MODEL_TRACE=1 npx ava test/model/model.test.js        also prints each step and how it ended
//   MODEL_SEQUENCE='3: cp1 rollout etcd=5000 & cp2 renew late; cp1 undo kill@4' npx ava test/model/model.test.js
//   MODEL_SEEDS=200-219 npx ava --config test/slow/ava.config.js test/slow/model.test.js        random ones; needs no lab
//
// A sequence is the number of control planes, and then its steps. A step is a host, an action and the action's words. `&`
// runs two actions at once, `late` holds the second until a member of etcd goes down, and `kill@4` kills the command after
// four changes. A failure prints the broken invariant, and the shrunk sequence that replays it.
//
// To add a command, export an action from a file in actions/, whose actions.js lists the fields. A refusal breaks no
// invariant, so test:slow also asserts that each action succeeds in some sequence.
//
// The fake kubelets keep their version, and the fake members of etcd share one store, so no member falls behind.
import test from 'ava';
import { checkSequence } from './sequence.js';

// Written out, since a new action gives each seed another sequence. test/slow draws them at random.
const SEQUENCES = {
  'a rollback of the encryption, and both missing mounts': `1:
    cp1 rollout encrypt=on; cp1 doom 9; cp1 pass; cp1 restore last failing; cp1 rollback;
    cp1 rollout audit=on; cp1 backup; cp1 doom 20; cp1 reboot etcd; cp1 pass; cp1 reboot;
    cp1 reboot backups; cp1 rollout pods=200`,
  'a reset of the only control plane, and a restore that is killed': `1:
    cp1 reset; cp1 init; cp1 init encrypt=off; cp1 pass; cp1 restore first kill@27;
    cp1 rollout etcd=5000`,
  "a second cluster's backups, a rollback after a restore, and a change that fails after it has encrypted": `1:
    cp1 init encrypt=on; cp1 reset discard; cp1 restore last failing; cp1 init;
    cp1 rollout version=1.34.3; cp1 restore first; cp1 rollback; cp1 reset discard;
    cp1 restore last failing; cp1 restore first; cp1 rollout encrypt=on bad=on; cp1 undo`,
  'a repair, a reboot and an undo': `1:
    cp1 rollback; cp1 pass drift; cp1 reset; cp1 init; cp1 reboot; cp1 rollout etcd=5000;
    cp1 undo kill@13`,
  'add-ons among other changes, a kill and a restore': `1:
    cp1 addon addon=a; cp1 backup; cp1 addon addon=b kill@6; cp1 undo; cp1 addon addon=off; cp1 restore last;
    cp1 addon addon=b; cp1 undo first`,
  'a removal, and an init behind the endpoint of a cluster that lives': `3:
    cp2 undo; cp2 rollout encrypt=on; cp1 undo & cp2 reset; cp3 remove cp2 kill@4; cp1 remove cp2;
    cp1 reset discard; cp1 init`,
  'a backup on a member that is cut off, and renewals while a member is down': `3:
    cp3 pass cut-off; cp2 reboot etcd; cp3 rollout encrypt=on bad=on; cp1 pass due; cp3 renew`,
  'a renewal during a rollout that restarts etcd': `3:
    cp3 rollout etcd=5000 & cp1 renew late`,
  'a backup on a control plane that lacks the key of another': `3:
    cp1 backup; cp1 init encrypt=on; cp1 rollout encrypt=on & cp3 pass late; cp1 restore last`,
  'a renewal during a restart of etcd, and a restart that is killed': `3:
    cp1 restart etcd & cp2 renew late; cp2 restart kube-apiserver kill@4`,
  'a rollout of the local balancer and a move that are killed, and a defragmentation during a restart': `3:
    cp1 balance kill@9; cp2 balance; cp3 move kill@20; cp1 restart etcd & cp2 defrag late; cp3 undo`,
  'rotations that are killed, and a rollback and a restore from before them': `1:
    cp1 rollout encrypt=on; cp1 backup; cp1 renew; cp1 rotate encryption-key kill@22; cp1 rollout ttl=1h;
    cp1 rotate encryption-key; cp1 rotate ca kill@20; cp1 rollback; cp1 rotate ca; cp1 rollback; cp1 restore first;
    cp1 rotate service-account-key; cp1 init`,
};

const { MODEL_SEQUENCE } = process.env;
for (const [title, text] of Object.entries(MODEL_SEQUENCE ? { 'the given sequence': MODEL_SEQUENCE } : SEQUENCES))
  test.serial(title, (t) => checkSequence(t, text));
