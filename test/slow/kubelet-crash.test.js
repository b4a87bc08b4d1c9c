import test from 'ava';
import { freshWorker, hostState } from '../helpers/lab-worker.js';
import { removeHosts, startKubeadmControlPlane, untilReady } from '../helpers/lab.js';

test.after.always(removeHosts);

/** Has Go's runtime end the next kubelets, each as soon as it serves, with a trace of all its goroutines. */
const CRASH = `for n in $(seq "$1"); do
  until pid=$(ss -Hltnp sport = :10250 | grep -oP 'pid=\\K\\d+'); do sleep 0.01; done
  kill -SEGV "$pid"
  while kill -0 "$pid"; do sleep 0.01; done
done`;

test('a join outlives one crash of the kubelet, and names a second', async (t) => {
  const cp = await startKubeadmControlPlane('cp', 10);
  const host = await freshWorker(cp);
  await host.write('/srv/crash', CRASH);
  const joinWithCrashes = async (count) =>
    (await Promise.all([host.nodeboot(`join ${cp.joinArgs}`), host.sh(`timeout 60 sh /srv/crash ${count}`)]))[0];

  const before = await hostState(host);
  const failed = await joinWithCrashes(2);
  t.is(failed.exitCode, 6);
  t.regex(failed.json.error.message, /^The kubelet crashed: SIGSEGV: segmentation violation/);
  t.is(await hostState(host), before);

  await cp.kubectl('delete node w1 --ignore-not-found');
  const { json, stderr } = await joinWithCrashes(1);
  t.true(json.ok, stderr);
  t.regex(json.warnings.join('\n'), /The kubelet crashed: SIGSEGV.*Starting it once more/);
  t.truthy(await untilReady(cp, host));
});
