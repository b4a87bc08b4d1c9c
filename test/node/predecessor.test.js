// A Node's status is stamped in whole seconds, so a kubelet's last one can look like its successor's first.
import test from 'ava';
import { formatTime } from '../../src/support/duration.ts';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster, outcome } from '../helpers/fake-control-plane.js';

const NODE = '/api/v1/nodes/w1';
const CHANGE = { '--kubelet-arg': ['v=1'] };

/** A worker whose kubelet reports just before a run restarts it, in the same second. `next` follows the restart. */
async function workerThatReportsLast(t, next = () => {}) {
  const { cp1, w1 } = await fakeCluster(t, 'w1');
  const [store, initSystem] = [await cp1.api(), await w1.context().host.initSystem()];
  const { restart } = initSystem;
  initSystem.restart = async () => {
    initSystem.restart = restart;
    await pass(1100 - (Date.now() % 1000));
    const node = structuredClone(store.get(NODE));
    node.status.conditions[0].lastHeartbeatTime = formatTime(Date.now());
    store.put(NODE, node);
    await restart();
    next(w1);
  };
  return w1;
}

test.serial("a kubelet that exits is not proved by its predecessor's last status", async (t) => {
  const w1 = await workerThatReportsLast(t, (machine) => {
    machine.kubeletIsMute = true;
    setTimeout(() => machine.endKubelet(['Error: too loud']), 400);
  });
  const before = w1.snapshot();
  t.is((await outcome(w1.join(CHANGE))).error?.message, 'The kubelet exited: Error: too loud');
  t.deepEqual(w1.snapshot(), before);
});

test.serial('nor is one that never reports', async (t) => {
  const w1 = await workerThatReportsLast(t, (machine) => (machine.kubeletIsMute = true));
  t.is((await outcome(w1.join(CHANGE))).error?.code, 'KUBELET_SILENT');
});

test.serial('one whose first status has the same stamp is proved by its Lease', async (t) => {
  const w1 = await workerThatReportsLast(t);
  t.like(await outcome(w1.join(CHANGE)), { error: undefined, changed: true });
});
