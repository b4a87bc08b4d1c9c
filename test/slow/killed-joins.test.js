import test from 'ava';
import { freshWorker } from '../helpers/lab-worker.js';
import { removeHosts, startKubeadmControlPlane, untilReady } from '../helpers/lab.js';

test.after.always(removeHosts);

test('20 SIGKILLs at random moments give 20 Ready nodes', async (t) => {
  const cp = await startKubeadmControlPlane('cp', 10);
  const host = await freshWorker(cp);
  const join = (more = '') => host.nodeboot(`join ${cp.joinArgs} ${more}`);
  const { timings } = (await join()).json;
  const outcomes = [];
  for (let round = 0, seed = 11; round < 20; round++) {
    await host.sh('nodeboot reset --force');
    await cp.kubectl('delete node w1 --ignore-not-found');
    seed = (seed * 16_807) % 2_147_483_647;
    const seconds = (0.1 + ((seed % 1000) / 1000) * (timings.total / 1000)).toFixed(3);
    await host.attempt(`timeout -s KILL ${seconds} nodeboot join ${cp.joinArgs}`);
    const { json, stderr } = await join('--wait ready');
    t.true(json.ok, `after ${seconds} s: ${stderr}`);
    await untilReady(cp, host);
    outcomes.push(stderr.includes('Resuming'));
  }
  t.log(`${outcomes.filter(Boolean).length} of the kills came in the middle of the changes`);
  t.is(
    await host.sh("find /etc /var/lib/nodeboot /var/lib/kubelet -name '.*.nodeboot-*' -o -name 'journal*.json'"),
    '',
  );
});
