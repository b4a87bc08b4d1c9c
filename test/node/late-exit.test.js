// A component serves its probe before it has tried all of its settings.
import test from 'ava';
import { fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { UNHANDLED } from '../helpers/fake-static-pods.js';

const LINE = 'Error: failed to start the signing controller';
const withBadSetting = (field) => ({ ClusterConfiguration: { [field]: { extraArgs: [{ name: 'v', value: '99' }] } } });
const exitsAfter = (afterMs) => (name, words) => words.includes('--v=99') && { line: LINE, afterMs };

for (const [field, afterMs] of Object.entries({ controllerManager: 8000, scheduler: 2000 })) {
  test.serial(`a first init whose ${field} exits after it was healthy fails, and is undone`, async (t) => {
    const cp1 = await fakeWorld(t).machine('cp1');
    const before = cp1.snapshot();
    cp1.podError = exitsAfter(afterMs);
    const { error } = await outcome(cp1.init({}, withBadSetting(field)));
    t.is(error?.exitCode, 6);
    t.true(error.message.includes(LINE));
    t.deepEqual(cp1.snapshot(), before);
  });
}

test.serial('a later run puts the old manifest back', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const before = cp1.snapshot();
  cp1.podError = exitsAfter(8000);
  const { error } = await outcome(cp1.init({}, withBadSetting('controllerManager')));
  t.true(error?.message.includes(LINE));
  t.deepEqual(cp1.snapshot(), before);
});

const PANIC = 'panic: assignment to entry in nil map';

test.serial('a component that crashes once is given its next start', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  let starts = 0;
  cp1.podError = (name) => name === 'kube-apiserver' && ++starts === 1 && { line: PANIC, afterMs: 0 };
  t.is((await outcome(cp1.init())).error, undefined);
  t.is(starts, 2);
});

test.serial('one that keeps crashing is named by its panic', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  cp1.podError = (name) => name === 'kube-apiserver' && { line: PANIC, afterMs: 0 };
  t.regex((await outcome(cp1.init())).error.message, new RegExp(`^kube-apiserver exited.*${PANIC}`));
});

test.serial('one that is stopped before it has set up its signals gets its next start, but only once', async (t) => {
  const world = fakeWorld(t);
  const [cp1, cp2] = [await world.machine('cp1'), await world.machine('cp2')];
  const silent = { line: '', code: 2 };
  let starts = 0;
  cp1.podError = (name) => name === 'kube-scheduler' && ++starts === 1 && silent;
  t.is((await outcome(cp1.init())).error, undefined);
  t.is(starts, 2);
  cp2.podError = (name) => name === 'kube-scheduler' && silent;
  t.is((await outcome(cp2.init())).error?.message, 'kube-scheduler exited with code 2: it logged no error');
});

test.serial('an API server that is stopped while it starts gets its next start', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  const line = 'F0101 00:00:00.000000 1 hooks.go:204] PostStartHook "crd-informer-synced" failed: context canceled';
  let starts = 0;
  cp1.podError = (name) => name === 'kube-apiserver' && ++starts === 1 && { line, code: 255 };
  t.is((await outcome(cp1.init())).error, undefined);
  t.is(starts, 2);
});

const MANAGER = 'kube-controller-manager';

for (const afterMs of [0, 2000]) {
  test.serial(`a controller manager that is stopped ${afterMs} ms after its start gets its next one`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    let starts = 0;
    cp1.podError = (name) => name === MANAGER && ++starts === 1 && { ...UNHANDLED, afterMs };
    t.is((await outcome(cp1.init({}, withBadSetting('controllerManager')))).error, undefined);
    t.is(starts, 2);
  });
}

test.serial('one that is stopped again and again fails the run', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  cp1.podError = (name) => name === MANAGER && UNHANDLED;
  t.is((await outcome(cp1.init())).error?.message, `${MANAGER} exited with code 2: it logged no error`);
});
