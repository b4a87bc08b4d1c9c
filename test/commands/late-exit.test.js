// A component serves its probe before it has tried all of its settings.
import test from 'ava';
import { fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';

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
