import test from 'ava';
import { rolloutCluster, rolloutOf } from '../helpers/fake-rollout.js';
import { succeed } from '../helpers/fake-upgrade.js';

test.serial("a node's pass tells its supervisor of the rollout's timeout", async (t) => {
  const { cp1, w1 } = await rolloutCluster(t, 'w1');
  const told = [];
  w1.intercept = (context) => ({ ...context, onDeadline: (ms) => told.push(ms) });
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }, '--yes --timeout 2h'));
  t.is(Math.max(...told), 2 * 3_600_000);
});
